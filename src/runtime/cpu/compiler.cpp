#include "runtime/cpu/compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <sstream>
#include <system_error>
#include <vector>

#include "ir/mistake.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/runtime.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view what, int error) {
  throw Error(ErrorKind::environment, concat(what, ": ", std::generic_category().message(error)));
}

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return access(name.c_str(), X_OK) == 0 ? std::optional(fs::path(name)) : std::nullopt;
  std::istringstream folders(environment("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty() && access((fs::path(folder) / name).c_str(), X_OK) == 0) return fs::path(folder) / name;
  }
  return std::nullopt;
}

std::vector<std::string> flags() {
  // The planner fuses products itself. The two -fno- flags change no value: they let loops with branches vectorise.
  return {"-std=c++20",
          "-O3",
          "-ffp-contract=off",
          "-fno-math-errno",
          "-fno-trapping-math",
          "-fno-strict-aliasing",
          "-fPIC",
          "-shared",
          "-fvisibility=hidden",
          "-pipe",
          "-w",
#ifdef __x86_64__
          "-march=native",
          "-mprefer-vector-width=512"
#else
          "-mcpu=native"
#endif
  };
}

/// What -march=native sees.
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

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = concat(environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR"), "/ricci-XXXXXX");
    if (mkdtemp(pattern.data()) == nullptr)
      fail(concat("cannot make a folder to compile in at ", pattern, " (set TMPDIR)"), errno);
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string write(std::string_view name, std::string_view bytes) const {
    std::string path = file(name);
    const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU);
    const bool written = descriptor >= 0 && write_all(descriptor, bytes);
    const int error = errno;
    if (descriptor >= 0) close(descriptor);
    if (!written) fail(concat("cannot write ", path), error);
    return path;
  }
  [[nodiscard]] std::string file(std::string_view name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// With no shell, and with a limit on processor time. Returns whether it succeeded, as far as a process that ignores
/// SIGCHLD can tell.
bool spawn(std::vector<std::string> command, const std::string& log, rlim_t seconds) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                   S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(concat("cannot start the C++ compiler ", command[0]), error);
  const rlimit limit{seconds, seconds};
  if (seconds != RLIM_INFINITY) prlimit(child, RLIMIT_CPU, &limit, nullptr);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

std::string compile(const fs::path& compiler, const std::string& source) {
  const TemporaryFolder folder;
  // The toolkit's headers have nothing for the CPU, but C++ that was written for a GPU includes them.
  for (const std::string_view header : {"cuda.h", "cuda_runtime.h"}) static_cast<void>(folder.write(header, ""));
  std::vector<std::string> command = flags();
  command.insert(command.begin(), compiler);
  command.insert(command.end(),
                 {"-I", folder.file(""), folder.write("kernel.cpp", source), "-o", folder.file("kernel.so")});
  // Optimisers have bugs: g++ 13 never finishes some loops over infinities. Optimising less changes no value.
  bool succeeded = spawn(command, folder.file("log"), 10 + source.size() / 20000);
  command.emplace_back("-O1");
  succeeded = succeeded || spawn(command, folder.file("log"), RLIM_INFINITY);
  if (const auto binary = read_file(folder.file("kernel.so")); succeeded && binary) return *binary;

  std::string log = read_file(folder.file("log")).value_or("");
  if (log.find("kernel.cpp:") == std::string::npos && log.find("cpp:") == std::string::npos &&
      log.find("ricci:") == std::string::npos) {
    throw Error(ErrorKind::environment,
                concat("the C++ compiler ", compiler.string(),
                       " failed; ricci needs g++ 11, clang++ 14 or later, which RICCI_CXX can name\n", log));
  }
  throw CompileFailure{std::move(log)};
}

/// From memory, so that neither a mount without exec nor a change to the cache matters.
void* open_library(const std::string& binary) {
  const int descriptor = memfd_create("ricci-kernel", MFD_CLOEXEC);
  void* library = nullptr;
  if (descriptor >= 0 && write_all(descriptor, binary)) {
    // The loader takes a path that it has seen before for the same library, so each one spells a new number.
    static std::atomic<std::uint64_t> loaded = 1;
    std::string path = "/proc/self/fd/";
    for (std::uint64_t number = loaded++; number != 0; number /= 2) path += number % 2 == 1 ? "./" : "/";
    library = dlopen(concat(path, descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (descriptor >= 0) close(descriptor);
  if (library == nullptr) library = dlopen(TemporaryFolder().write("kernel.so", binary).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return library;
  const std::string reason = dlerror();
  if (reason.find("undefined symbol") != std::string::npos) throw CompileFailure{reason};
  throw Error(ErrorKind::environment, concat("cannot load a compiled kernel: ", reason));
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
  static const std::string toolchain = concat(identity_of(compiler), "\n", join(flags(), " "), "\n", processor(), "\n");
  return open_library(find_or_build(toolchain + source, [&] { return compile(compiler, source); }));
}

}  // namespace ricci
