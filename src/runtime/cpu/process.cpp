#include "runtime/cpu/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <thread>

#include "ir/diagnostic.hpp"
#include "ir/interruption.hpp"

namespace ricci {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> compiler_environment(const WorkFolder& folder) {
  std::vector<std::string> settings = {"LC_ALL=C"};
  for (const char* const name : {"TMPDIR=", "ZIG_GLOBAL_CACHE_DIR=", "ZIG_LOCAL_CACHE_DIR="})
    settings.push_back(name + folder.file(""));
  const std::vector<std::string> own = settings;
  for (char** setting = environ; setting != nullptr && *setting != nullptr; ++setting) {
    const std::string_view text = *setting;
    const auto replaces = [&](const std::string& other) {
      return text.starts_with(other.substr(0, other.find('=') + 1));
    };
    if (std::ranges::none_of(own, replaces)) settings.emplace_back(text);
  }
  return settings;
}

/// In memory where the system allows it, so that a full disk can be reported.
Descriptor make_log(const WorkFolder& folder) {
  Descriptor log(memfd_create("ricci-log", MFD_CLOEXEC));
  if (!log) log = Descriptor(open(folder.file("log").c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRWXU));
  if (!log) throw UnfitFolder{error_text(errno)};
  return log;
}

std::string read_log(const Descriptor& log) {
  constexpr std::size_t most_log_bytes = std::size_t{1} << 20;
  std::string text(std::min<std::size_t>(lseek(log.get(), 0, SEEK_END), most_log_bytes), '\0');
  text.resize(std::max<ssize_t>(pread(log.get(), text.data(), text.size(), 0), 0));
  std::erase_if(text, [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; });
  return text;
}

}  // namespace

bool Ending::was_interrupted() const { return WIFSIGNALED(status) && WTERMSIG(status) == SIGINT; }

std::string Ending::describe() const {
  return WIFSIGNALED(status) ? concat("signal ", WTERMSIG(status)) : concat("exit status ", WEXITSTATUS(status));
}

Process::Process(std::vector<std::string> command, const WorkFolder& folder,
                 std::optional<std::size_t> most_cpu_seconds)
    : log_(make_log(folder)) {
  std::vector<std::string> settings = compiler_environment(folder);
  const std::vector<char*> words = pointers_to(command);
  const std::vector<char*> variables = pointers_to(settings);

  // The log comes first: in a process that has closed its standard input, it may have that number.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, log_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // A compiler waits for children of its own, which it cannot do if it inherits that SIGCHLD is ignored.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawn(&child_, words[0], &actions, &attributes, words.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Error(ErrorKind::environment, concat("cannot start the C++ compiler ", command[0], ": ", error_text(error),
                                               "\n  RICCI_CXX can name another"));
  }
  if (most_cpu_seconds) {
    const rlimit limit{*most_cpu_seconds, *most_cpu_seconds};
    prlimit(child_, RLIMIT_CPU, &limit, nullptr);
  }
}

Process::~Process() {
  if (has_ended()) return;
  kill(child_, SIGKILL);
  waitpid(child_, &status_, 0);
}

bool Process::has_ended() {
  if (child_ != 0 && waitpid(child_, &status_, WNOHANG) != 0) child_ = 0;
  return child_ == 0;
}

Ending Process::wait() {
  for (; !has_ended(); Interruptible::poll()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return {status_, read_log(log_)};
}

}  // namespace ricci
