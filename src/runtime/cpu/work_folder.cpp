#include "runtime/cpu/work_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <vector>

#include "ir/containers.hpp"
#include "ir/diagnostic.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view work_prefix = "ricci-work-";

/// A lock on a folder is seen only under the same running kernel, so the folder's name says which that is.
std::string own_work_prefix() {
  return concat(work_prefix, digest(read_file("/proc/sys/kernel/random/boot_id").value_or("")), "-");
}

Descriptor open_folder(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

void remove_abandoned(const fs::path& parent) {
  constexpr std::time_t day_seconds = 24 * 60 * 60;
  const std::string own_prefix = own_work_prefix();
  for (const std::string& name : names_in(parent, work_prefix)) {
    const Descriptor folder = open_folder(parent / name);
    struct stat status {};
    if (!folder || fstat(folder.get(), &status) != 0 || status.st_uid != geteuid()) continue;
    const bool unlocked = name.starts_with(own_prefix) && flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
    std::error_code ignored;
    if (unlocked || status.st_mtime < std::time(nullptr) - day_seconds) fs::remove_all(parent / name, ignored);
  }
}

std::vector<fs::path> temporary_directories() {
  std::vector<fs::path> parents;
  for (const std::string& name : std::vector<std::string>{environment("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"}) {
    std::error_code error;
    const fs::path parent = fs::absolute(name, error);
    if (!name.empty() && !error && !contains(parents, parent)) parents.push_back(parent);
  }
  return parents;
}

}  // namespace

WorkFolder::WorkFolder(const fs::path& parent) {
  // Until it is locked, another process may take the new folder for an abandoned one.
  for (int tries = 0; tries < 100; ++tries) {
    std::string pattern = parent / concat(own_work_prefix(), "XXXXXX");
    if (mkdtemp(pattern.data()) == nullptr) throw UnfitFolder{error_text(errno)};
    path_ = pattern;
    lock_ = open_folder(path_);
    const bool taken = lock_ && flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!taken && access(path_.c_str(), F_OK) == 0) return;
  }
  throw UnfitFolder{"new folders vanish"};
}

WorkFolder::~WorkFolder() {
  if (path_.empty()) return;
  std::error_code error;
  fs::remove_all(path_, error);
  if (error) rmdir(path_.c_str());  // which needs no descriptor
}

void WorkFolder::write(std::string_view name, std::string_view bytes) const {
  const Descriptor made(open(file(name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU));
  if (!made || !write_all(made.get(), bytes)) throw UnfitFolder{error_text(errno)};
}

void in_work_folder(std::string_view purpose, const std::function<void(WorkFolder)>& work) {
  const std::vector<fs::path> parents = temporary_directories();
  // A temporary directory can be large, so each process looks through it once.
  static std::atomic<pid_t> sweeper = 0;
  if (sweeper.exchange(getpid()) != getpid()) {
    for (const fs::path& parent : parents) remove_abandoned(parent);
  }
  std::string reasons;
  for (const fs::path& parent : parents) {
    try {
      return work(WorkFolder(parent));
    } catch (const UnfitFolder& unfit) {
      reasons += concat("\n  ", parent.string(), ": ", unfit.reason);
    }
  }
  throw Error(ErrorKind::environment,
              concat("there is no directory in which to ", purpose, "; name one in TMPDIR", reasons));
}

}  // namespace ricci
