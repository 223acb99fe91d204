#include "runtime/cpu/compiler.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <map>
#include <thread>
#include <vector>

#include "ir/diagnostic.hpp"
#include "runtime/cpu/process.hpp"
#include "runtime/cpu/processors.hpp"
#include "runtime/cpu/toolchain.hpp"
#include "runtime/cpu/work_folder.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/runtime.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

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

[[noreturn]] void blame(std::string_view how, std::string_view log) {
  constexpr std::size_t longest_log = 4000;
  throw Error(ErrorKind::environment,
              concat("the C++ compiler ", cpu_compiler().value().string(), " ", how,
                     "\n  ricci needs g++ 11, clang++ 14 or later, which RICCI_CXX can name; or pip install "
                     "'ricci[compiler]', and set RICCI_CXX=zig",
                     log.empty() ? "" : "\n", log.substr(0, longest_log)));
}

/// One try at making a library. It starts at once.
class Build {
 public:
  Build(WorkFolder folder, const std::string& source, bool is_last)
      : folder_(std::move(folder)), commands_(build_commands(folder_)) {
    // The toolkit's headers have nothing for the CPU, but C++ that was written for a GPU includes them.
    for (const std::string_view header : {"cuda.h", "cuda_runtime.h"}) folder_.write(header, "");
    folder_.write("kernel.cpp", source);
    // Optimisers have bugs: g++ 13 never finishes some loops over infinities. Optimising less changes no value.
    if (is_last) std::ranges::replace(commands_[0], "-O3", "-O1");
    compiler_.emplace(commands_[0], folder_, is_last ? std::nullopt : std::optional(10 + source.size() / 20000));
  }

  [[nodiscard]] bool has_compiled() { return compiler_->has_ended(); }

  /// Waits for the library. If there is none, `ending` says why.
  [[nodiscard]] std::optional<std::string> finish(Ending& ending) {
    ending = compiler_->wait();
    for (std::size_t k = 1; k < commands_.size() && ending.status == 0; ++k)
      ending = Process(commands_[k], folder_, std::nullopt).wait();
    std::string binary = read_file(folder_.file("kernel.so")).value_or("");
    return ending.status == 0 && is_kernel_library(binary) ? std::optional(std::move(binary)) : std::nullopt;
  }

 private:
  WorkFolder folder_;
  std::vector<Words> commands_;
  std::optional<Process> compiler_;
};

/// From then on, each call waits for the compiler, and so reports what is wrong.
std::atomic<bool> has_failed = false;
/// A child that is forked from it often ends with no exit handlers, and so would not store what it has started.
const pid_t first_process = getpid();

std::string compile(const std::string& source) {
  Ending ending;
  const auto logs = [&](std::string_view text) { return ending.log.find(text) != std::string::npos; };
  for (const bool is_last : {false, true}) {
    std::optional<std::string> binary;
    in_work_folder("compile a kernel", [&](WorkFolder folder) {
      binary = Build(std::move(folder), source, is_last).finish(ending);
      // The compiler's messages are in the C locale, which this process's need not be.
      for (const char* const reason : {"No space left on device", "Disk quota exceeded", "File too large"}) {
        if (!binary && logs(reason)) throw UnfitFolder{reason};
      }
    });
    if (binary) return *binary;
    if (ending.was_interrupted()) throw Error(ErrorKind::environment, "the C++ compiler was interrupted");
  }
  has_failed = true;
  const bool names_a_line = logs("cpp:") || logs("ricci:");
  if (names_a_line && !logs("out of memory") && !logs("memory exhausted")) throw CompileFailure{std::move(ending.log)};
  blame(ending.status == 0 ? "made no usable library" : concat("failed with ", ending.describe()), ending.log);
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
    if (reason.find("undefined symbol: _ZNSt3__1") != std::string::npos) {
      throw CompileFailure{reason +
                           "\nwith zig, there is only what the C++ library's headers define; g++ has the rest"};
    }
    if (reason.find("undefined symbol") != std::string::npos) throw CompileFailure{reason};
    if (reason.find("failed to map segment") != std::string::npos)
      throw UnfitFolder{"it is mounted noexec, or memory has run out"};
    blame("made a library that cannot be loaded", reason);
  });
  return library;
}

/// Opens it first, as code that does not load must not be stored.
void* open_and_store(const std::string& source, const std::string& binary) {
  void* const library = open_library(binary);
  // Code for an unknown processor might come back on another.
  if (!toolchain_identity().empty()) store_in_cache(toolchain_identity() + source, binary);
  return library;
}

std::optional<std::string> find_stored(const std::string& source) {
  return toolchain_identity().empty() ? std::nullopt : find_in_cache(toolchain_identity() + source);
}

/// The builds that no call waits for yet. They are processes and not threads, so a fork or an exit cuts nothing short.
class EarlyBuilds {
 public:
  static EarlyBuilds& instance() {
    static_cast<void>(toolchain_identity());  // which must outlive this
    static EarlyBuilds builds;
    return builds;
  }

  EarlyBuilds(const EarlyBuilds&) = delete;
  EarlyBuilds& operator=(const EarlyBuilds&) = delete;
  ~EarlyBuilds() { store(false); }

  bool start(const std::string& source) {
    std::unique_lock lock(tables_mutex());
    if (own().contains(source)) return false;
    lock.unlock();
    store(true);
    lock.lock();
    if (std::ssize(own()) >= thread_count()) return false;
    lock.unlock();
    std::unique_ptr<Build> build;
    in_work_folder("compile a kernel",
                   [&](WorkFolder folder) { build = std::make_unique<Build>(std::move(folder), source, false); });
    lock.lock();
    own().try_emplace(source, std::move(build));
    return true;
  }

  /// None if no such build has been started, or it fails.
  std::optional<std::string> finish(const std::string& source) {
    std::unique_lock lock(tables_mutex());
    const auto taken = own().extract(source);
    lock.unlock();
    Ending ending;
    try {
      return taken ? taken.mapped()->finish(ending) : std::nullopt;
    } catch (const UnfitFolder&) {
      return std::nullopt;
    }
  }

 private:
  using BySource = std::map<std::string, std::unique_ptr<Build>>;

  /// A process that forks may next wait for any child, and must not find a compiler.
  EarlyBuilds() {
    static_cast<void>(tables_mutex());  // whose handler must run after this one
    pthread_atfork(await_compilers, nullptr, nullptr);
  }

  static void await_compilers() {
    const auto is_running = [] {
      const std::lock_guard lock(tables_mutex());
      return std::ranges::any_of(own(), [](const auto& entry) { return !entry.second->has_compiled(); });
    };
    while (is_running()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  /// Those of a parent are left to it.
  static BySource& own() {
    static auto* const by_process = new std::map<pid_t, BySource>;
    return (*by_process)[getpid()];
  }

  void store(bool only_if_compiled) {
    std::vector<std::string> sources;
    std::unique_lock lock(tables_mutex());
    for (const auto& [source, build] : own()) {
      if (!only_if_compiled || build->has_compiled()) sources.push_back(source);
    }
    lock.unlock();
    for (const std::string& source : sources) {
      // A call that needs it builds it again, and then says what is wrong.
      try {
        if (const auto binary = finish(source)) dlclose(open_and_store(source, *binary));
      } catch (const Error&) {
      } catch (const CompileFailure&) {
      }
    }
  }
};

}  // namespace

void* load_cpu_library(const std::string& source) {
  if (const auto early = EarlyBuilds::instance().finish(source)) return open_and_store(source, *early);
  const std::optional<std::string> stored = find_stored(source);
  return stored ? open_library(*stored) : open_and_store(source, compile(source));
}

bool start_cpu_compile(const std::string& source) {
  return !has_failed && getpid() == first_process && !find_stored(source) && EarlyBuilds::instance().start(source);
}

std::string describe_cpu_compiler() {
  if (!cpu_compiler()) {
    const std::string named = environment("RICCI_CXX");
    throw Error(ErrorKind::environment,
                concat(named.empty() ? "none of c++, g++ and clang++ is on the PATH"
                                     : concat("RICCI_CXX names ", named, ", which is not a program"),
                       ", so the CPU interprets programs, about a hundred times slower\n"
                       "  install one: pip install 'ricci[compiler]', apt install g++, or dnf install gcc-c++"));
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
    const void* const version = dlsym(open_library(compile(probe)), "ricci_compiler");
    if (version == nullptr) blame("made no usable library", "");
    return concat(compiler.string(), ", ", static_cast<const char*>(version));
  } catch (const CompileFailure& failure) {
    blame("does not compile C++20", failure.log);
  }
}

}  // namespace ricci
