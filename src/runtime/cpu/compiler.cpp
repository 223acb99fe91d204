#include "runtime/cpu/compiler.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <sstream>
#include <vector>

#include "ir/diagnostic.hpp"
#include "runtime/cpu/process.hpp"
#include "runtime/cpu/work_folder.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/runtime.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> flags() {
  // The planner fuses products itself. The two -fno- flags change no value: they let loops with branches vectorise.
  return {"-std=c++20", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing",
          // g++ 12 makes no vectors of a loop that tests what all its lanes share, unless it can move the test out.
          "--param=max-unswitch-insns=500", "-fPIC", "-shared", "-fvisibility=hidden", "-pipe", "-w",
#ifdef __x86_64__
          "-march=native", "-mprefer-vector-width=512"
#else
          "-mcpu=native"
#endif
  };
}

/// What -march=native sees. Empty if the system does not say.
std::string processor() {
  std::istringstream lines(read_file("/proc/cpuinfo").value_or(""));
  std::string text;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    for (const std::string_view field :
         {"vendor_id", "cpu family", "model", "flags", "Features", "CPU part", "CPU implementer"}) {
      if (line.starts_with(field)) text += line;
    }
  }
  return text;
}

/// A kernel needs the versions of its C library's functions that it was linked with.
std::string c_library() {
  std::array<char, 64> text{};
#ifdef _CS_GNU_LIBC_VERSION
  confstr(_CS_GNU_LIBC_VERSION, text.data(), text.size());
#endif
  return text.data();
}

/// Whether it is a whole shared library with a name of ours. The loader would crash on one that was cut short.
bool is_kernel_library(std::string_view binary) {
  ElfW(Ehdr) header{};
  if (binary.size() < sizeof header || !binary.starts_with(ELFMAG)) return false;
  std::memcpy(&header, binary.data(), sizeof header);
  // Linkers put the table of sections after all that is loaded.
  return header.e_type == ET_DYN && header.e_shoff != 0 && header.e_shoff <= binary.size() &&
         std::size_t{header.e_shnum} * header.e_shentsize <= binary.size() - header.e_shoff &&
         binary.find("ricci_") != std::string_view::npos;
}

[[noreturn]] void blame(const fs::path& compiler, std::string_view how, std::string_view log) {
  constexpr std::size_t longest_log = 4000;
  throw Error(ErrorKind::environment, concat("the C++ compiler ", compiler.string(), " ", how,
                                             "\n  ricci needs g++ 11, clang++ 14 or later, which RICCI_CXX can name",
                                             log.empty() ? "" : "\n", log.substr(0, longest_log)));
}

std::string compile_in(const WorkFolder& folder, const fs::path& compiler, const std::string& source) {
  // The toolkit's headers have nothing for the CPU, but C++ that was written for a GPU includes them.
  for (const std::string_view header : {"cuda.h", "cuda_runtime.h"}) folder.write(header, "");
  folder.write("kernel.cpp", source);
  std::vector<std::string> command = flags();
  command.insert(command.begin(), compiler);
  command.insert(command.end(), {"-I", folder.file(""), folder.file("kernel.cpp"), "-o", folder.file("kernel.so")});

  Ending ending;
  const auto logs = [&](std::string_view text) { return ending.log.find(text) != std::string::npos; };
  // Optimisers have bugs: g++ 13 never finishes some loops over infinities. Optimising less changes no value.
  for (const bool is_last : {false, true}) {
    ending = run_compiler(command, folder, is_last ? std::nullopt : std::optional(10 + source.size() / 20000));
    std::string binary = read_file(folder.file("kernel.so")).value_or("");
    if (ending.status == 0 && is_kernel_library(binary)) return binary;
    if (ending.was_interrupted()) throw Error(ErrorKind::environment, "the C++ compiler was interrupted");
    // The compiler's messages are in the C locale, which this process's need not be.
    for (const char* const reason : {"No space left on device", "Disk quota exceeded", "File too large"}) {
      if (logs(reason)) throw UnfitFolder{reason};
    }
    command.emplace_back("-O1");
  }
  const bool names_a_line = logs("cpp:") || logs("ricci:");
  if (names_a_line && !logs("out of memory") && !logs("memory exhausted")) throw CompileFailure{std::move(ending.log)};
  blame(compiler, ending.status == 0 ? "made no usable library" : concat("failed with ", ending.describe()),
        ending.log);
}

std::string compile(const fs::path& compiler, const std::string& source) {
  std::string binary;
  in_work_folder("compile a kernel", [&](const WorkFolder& folder) { binary = compile_in(folder, compiler, source); });
  return binary;
}

/// Null if the system does not run code from memory, or has no /proc.
void* open_from_memory(const std::string& binary) {
  const Descriptor file(memfd_create("ricci-kernel", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), binary)) return nullptr;
  // The loader takes a path that it has seen before for the same library, so each one spells a new number.
  static std::atomic<std::uint64_t> loaded = 1;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t number = loaded++; number != 0; number /= 2) path += number % 2 == 1 ? "./" : "/";
  return dlopen(concat(path, file.get()).c_str(), RTLD_NOW | RTLD_LOCAL);
}

/// Never from the cache's own file, so that neither a mount without exec nor a change to the cache matters.
void* open_library(const std::string& binary) {
  void* library = open_from_memory(binary);
  if (library != nullptr) return library;
  in_work_folder("load a compiled kernel", [&](const WorkFolder& folder) {
    folder.write("kernel.so", binary);
    library = dlopen(folder.file("kernel.so").c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr) return;
    const std::string reason = dlerror();
    if (reason.find("undefined symbol") != std::string::npos) throw CompileFailure{reason};
    if (reason.find("failed to map segment") != std::string::npos)
      throw UnfitFolder{"it is mounted noexec, or memory has run out"};
    blame(cpu_compiler().value(), "made a library that cannot be loaded", reason);
  });
  return library;
}

}  // namespace

const std::optional<fs::path>& cpu_compiler() {
  static const std::optional<fs::path> compiler = []() -> std::optional<fs::path> {
    if (const std::string named = environment("RICCI_CXX"); !named.empty()) return find_program(named);
    for (const char* name : {"c++", "g++", "clang++"}) {
      if (auto found = find_program(name)) return found;
    }
    return std::nullopt;
  }();
  return compiler;
}

void* load_cpu_library(const std::string& source) {
  const fs::path compiler = cpu_compiler().value();
  static const std::string machine = processor();
  static const std::string toolchain =
      concat(identity_of(compiler), "\n", join(flags(), " "), "\n", machine, "\n", c_library(), "\n");
  // Code for an unknown processor might come back on another, and code that does not load must not be stored.
  if (machine.empty()) return open_library(compile(compiler, source));
  void* library = nullptr;
  const std::string binary = find_or_build(toolchain + source, [&] {
    std::string built = compile(compiler, source);
    library = open_library(built);
    return built;
  });
  return library != nullptr ? library : open_library(binary);
}

std::string describe_cpu_compiler() {
  if (!cpu_compiler()) {
    const std::string named = environment("RICCI_CXX");
    throw Error(ErrorKind::environment,
                concat(named.empty() ? "none of c++, g++ and clang++ is on the PATH"
                                     : concat("RICCI_CXX names ", named, ", which is not a program"),
                       ", so the CPU interprets programs, about a hundred times slower\n"
                       "  install one: apt install g++, dnf install gcc-c++, or conda install cxx-compiler"));
  }
  const fs::path& compiler = *cpu_compiler();
  constexpr const char* probe = R"(
      static_assert(__cplusplus >= 202002L);
      extern "C" [[gnu::visibility("default")]] const char ricci_compiler[] =
      #ifndef __clang__
          "GCC "
      #endif
          __VERSION__;
  )";
  try {
    const void* const version = dlsym(open_library(compile(compiler, probe)), "ricci_compiler");
    if (version == nullptr) blame(compiler, "made no usable library", "");
    return concat(compiler.string(), ", ", static_cast<const char*>(version));
  } catch (const CompileFailure& failure) {
    blame(compiler, "does not compile C++20", failure.log);
  }
}

}  // namespace ricci
