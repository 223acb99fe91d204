#include "runtime/cpu/toolchain.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <sstream>

#include "ir/diagnostic.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

bool is_zig() { return cpu_compiler().value().filename() == "zig"; }

std::optional<fs::path> find_compiler(const std::string& name) {
  std::optional<fs::path> found = find_program(name);
  for (const fs::path& folder : name == "zig" ? package_directories() : std::vector<fs::path>{}) {
    if (!found) found = find_program(folder / "ziglang" / "zig");
  }
  return found;
}

Words flags() {
  // The planner fuses products itself. The two -fno- flags change no value: they let loops with branches vectorise.
  Words words = {"-std=c++20", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math",
                 // g++ 12 makes no vectors of a loop that tests what all its lanes share, unless it can move the test.
                 "--param=max-unswitch-insns=500", "-fno-strict-aliasing", "-fPIC", "-fvisibility=hidden", "-pipe",
                 // g++ 12 bases some addresses on null, and then drops the calls that store to them.
                 "-fno-delete-null-pointer-checks", "-w",
#ifdef __x86_64__
                 "-march=native", "-mprefer-vector-width=512"
#else
                 "-mcpu=native"
#endif
  };
  // With a target, zig takes its own C headers, which a system with no compiler lacks. It reads -O3 as -O2.
  if (is_zig())
    words.insert(words.end(), {"-target", "native-linux-gnu", "-Xclang", "-O3", "-fomit-frame-pointer", "-g0"});
  return words;
}

/// The paths of this process's own C and C++ libraries.
Words runtime_libraries() {
  Words paths;
  for (const char* const name : {"libm.so.6", "libc.so.6", "libgcc_s.so.1", "libstdc++.so.6"}) {
    void* const library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    link_map* map = nullptr;
    if (library != nullptr && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) paths.emplace_back(map->l_name);
  }
  return paths;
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

}  // namespace

const std::optional<fs::path>& cpu_compiler() {
  static const std::optional<fs::path> compiler = []() -> std::optional<fs::path> {
    if (const std::string named = environment("RICCI_CXX"); !named.empty()) return find_compiler(named);
    for (const char* name : {"c++", "g++", "clang++", "zig"}) {
      if (auto found = find_compiler(name)) return found;
    }
    return std::nullopt;
  }();
  return compiler;
}

std::vector<Words> build_commands(const WorkFolder& folder) {
  const std::string compiler = cpu_compiler().value();
  const std::string library = folder.file("kernel.so");
  Words compile = flags();
  compile.insert(compile.begin(), compiler);
  compile.insert(compile.end(), {"-I", folder.file(""), folder.file("kernel.cpp")});
  if (!is_zig()) {
    compile.insert(compile.end(), {"-shared", "-o", library});
    return {compile};
  }
  // To link by itself, zig would first build C and C++ libraries of its own, which takes a minute.
  const std::string object = folder.file("kernel.o");
  compile.insert(compile.begin() + 1, "c++");
  compile.insert(compile.end(), {"-c", "-o", object});
  Words link = {compiler, "ld.lld", "-shared", "--eh-frame-hdr", "--as-needed", "-o", library, object};
  std::ranges::copy(runtime_libraries(), std::back_inserter(link));
  return {compile, link};
}

const std::string& toolchain_identity() {
  static const std::string identity = [] {
    const std::string machine = processor();
    return machine.empty() ? ""
                           : concat(identity_of(cpu_compiler().value()), "\n", join(flags(), " "), "\n", machine, "\n",
                                    c_library(), "\n");
  }();
  return identity;
}

bool has_fused_instructions() {
#ifdef __x86_64__
  return __builtin_cpu_supports("fma");
#else
  return true;
#endif
}

}  // namespace ricci
