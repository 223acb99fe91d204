#include "runtime/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <vector>

#include "ir/diagnostic.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t most_cached_bytes = std::int64_t{512} << 20;
constexpr std::string_view entry_prefix = "kernel-";
constexpr std::string_view draft_suffix = ".draft";

/// Root is trusted too, as it fills the cache of an image that another user runs.
bool is_private(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

fs::path cache_path() {
  if (const fs::path named = environment("RICCI_CACHE_DIR"); !named.empty())
    return named.has_filename() ? named : named.parent_path();
  if (const fs::path caches = environment("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "ricci";
  const fs::path home = environment("HOME");
  return home.empty() ? home : home / ".cache" / "ricci";
}

/// Works through descriptors, so that what was found to be private is what is used, whoever can rename its parents.
class CacheFolder {
 public:
  struct Entry {
    std::time_t used;
    std::int64_t bytes;
    std::string name;
    auto operator<=>(const Entry&) const = default;
  };

  CacheFolder() {
    std::error_code ignored;
    fs::create_directories(path_.parent_path(), ignored);
    const int error = mkdir(path_.c_str(), S_IRWXU) == 0 ? 0 : errno;
    Descriptor folder(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct stat status {};
    if (path_.empty()) {
      refusal_ = "there is no home directory";
    } else if (!folder || fstat(folder.get(), &status) != 0) {
      const int reason = error != 0 && error != EEXIST ? error : errno;
      refusal_ = concat(path_.string(), " cannot be opened: ", error_text(reason));
    } else if (!is_private(status)) {
      refusal_ = concat(path_.string(), " is not trusted, because another user can write to it");
    } else {
      folder_ = std::move(folder);
    }
  }

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// Why it is not used, or an empty string. A folder that is not used holds nothing and takes nothing.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }

  [[nodiscard]] std::optional<std::string> read(const std::string& name) const {
    const Descriptor file(openat(folder_.get(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
    if (!S_ISREG(status.st_mode) || !is_private(status) || status.st_size > most_cached_bytes) return std::nullopt;
    futimens(file.get(), nullptr);
    return read_all(file.get());
  }

  /// Readers see the old file, no file or the whole new one. Returns 0, or the number of the error.
  [[nodiscard]] int publish(const std::string& name, std::string_view bytes) const {
    // Containers and hosts that share a cache have the same thread numbers, hence the time.
    const std::string draft =
        concat(name, ".", gettid(), ".", std::chrono::system_clock::now().time_since_epoch().count(), draft_suffix);
    const int file = openat(folder_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) return errno;
    int error = write_all(file, bytes) ? 0 : errno;
    if (close(file) != 0 && error == 0) error = errno;
    if (error == 0 && renameat(folder_.get(), draft.c_str(), folder_.get(), name.c_str()) != 0) error = errno;
    if (error != 0) remove(draft);
    return error;
  }

  void remove(const std::string& name) const { unlinkat(folder_.get(), name.c_str(), 0); }

  /// The files that are ricci's, from the one that was used longest ago.
  [[nodiscard]] std::vector<Entry> entries() const {
    std::vector<Entry> found;
    for (std::string& name : names_in(path_, entry_prefix)) {
      struct stat status {};
      if (fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
        found.push_back({status.st_mtime, status.st_size, std::move(name)});
    }
    std::sort(found.begin(), found.end());
    return found;
  }

 private:
  fs::path path_ = cache_path();
  std::string refusal_;
  Descriptor folder_;
};

std::int64_t total_bytes(const std::vector<CacheFolder::Entry>& entries) {
  std::int64_t total = 0;
  for (const auto& entry : entries) total += entry.bytes;
  return total;
}

/// Removes the entries that were used longest ago, and the drafts of processes that were killed.
void evict(const CacheFolder& folder) {
  constexpr std::time_t longest_write_seconds = 600;
  const auto entries = folder.entries();
  std::int64_t total = total_bytes(entries);
  for (const auto& [used, bytes, name] : entries) {
    const bool abandoned = name.ends_with(draft_suffix) && used < std::time(nullptr) - longest_write_seconds;
    if (total <= most_cached_bytes && !abandoned) continue;
    folder.remove(name);
    total -= bytes;
  }
}

std::string header_for(const std::string& key) { return concat("ricci kernel, key of ", key.size(), " bytes\n", key); }

}  // namespace

std::optional<std::string> find_in_cache(const std::string& key) {
  const std::string header = header_for(key);
  const std::size_t start = header.size() + digest("").size();
  const auto entry = CacheFolder().read(concat(entry_prefix, digest(key)));
  if (!entry || entry->size() <= start || !entry->starts_with(header)) return std::nullopt;
  std::string binary = entry->substr(start);
  if (entry->compare(header.size(), start - header.size(), digest(binary)) != 0) return std::nullopt;
  return binary;
}

void store_in_cache(const std::string& key, const std::string& binary) {
  const CacheFolder folder;
  if (!folder.refusal().empty()) return;
  static_cast<void>(folder.publish(concat(entry_prefix, digest(key)), header_for(key) + digest(binary) + binary));
  static std::atomic<unsigned> stored = 0;
  constexpr unsigned stores_between_evictions = 256;
  if (stored++ % stores_between_evictions == 0) evict(folder);
}

std::string save_failed_source(const std::string& source) {
  const CacheFolder folder;
  const std::string name = concat(entry_prefix, digest(source), ".cpp");
  return folder.publish(name, source) == 0 ? (folder.path() / name).string() : "";
}

std::string describe_cache() {
  const CacheFolder folder;
  std::string refusal = folder.refusal();
  if (refusal.empty()) {
    constexpr std::size_t usual_entry_bytes = std::size_t{64} << 10;
    const std::string probe = concat(entry_prefix, "probe", draft_suffix);
    if (const int error = folder.publish(probe, std::string(usual_entry_bytes, '\0')); error != 0)
      refusal = concat(folder.path().string(), " cannot be written: ", error_text(error));
    folder.remove(probe);
  }
  if (!refusal.empty()) {
    throw Error(ErrorKind::environment, concat(refusal,
                                               "\n  each process compiles new kernels again; set "
                                               "RICCI_CACHE_DIR to a directory that only you can write"));
  }
  const auto entries = folder.entries();
  return concat(folder.path().string(), ", with ", counted(entries.size(), "kernel", "kernels"), " in ",
                (total_bytes(entries) + (1 << 20) - 1) >> 20, " of ", most_cached_bytes >> 20, " MiB");
}

}  // namespace ricci
