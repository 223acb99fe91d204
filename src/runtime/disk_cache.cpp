#include "runtime/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "ir/text.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t most_bytes = std::uintmax_t{512} << 20;
constexpr std::string_view entry_prefix = "kernel-";

/// FNV-1a, as 16 hexadecimal digits.
std::string digest(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  std::string text;
  for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[hash >> shift & 15];
  return text;
}

bool is_private(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<fs::path> directory() {
  fs::path path = environment("RICCI_CACHE_DIR");
  if (path.empty() && !environment("XDG_CACHE_HOME").empty()) path = fs::path(environment("XDG_CACHE_HOME")) / "ricci";
  if (path.empty() && !environment("HOME").empty()) path = fs::path(environment("HOME")) / ".cache" / "ricci";
  if (!path.has_filename()) path = path.parent_path();
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  mkdir(path.c_str(), S_IRWXU);
  return is_private(path) ? std::optional(path) : std::nullopt;
}

/// Readers see the old file, no file or the whole new one.
bool publish(const fs::path& path, std::string_view bytes) {
  std::string temporary = path.string() + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool written = write_all(descriptor, bytes);
  if (close(descriptor) == 0 && written && rename(temporary.c_str(), path.c_str()) == 0) return true;
  unlink(temporary.c_str());
  return false;
}

/// Removes the entries that were used longest ago.
void evict(const fs::path& folder) {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    const std::uintmax_t bytes = entry->file_size(gone);
    if (gone || !entry->path().filename().string().starts_with(entry_prefix)) continue;
    entries.emplace_back(entry->last_write_time(gone), bytes, entry->path());
    total += bytes;
  }
  std::sort(entries.begin(), entries.end());
  for (const auto& [time, bytes, path] : entries) {
    if (total <= most_bytes) break;
    fs::remove(path, error);
    total -= bytes;
  }
}

}  // namespace

std::string find_or_build(const std::string& key, const std::function<std::string()>& build) {
  const auto folder = directory();
  if (!folder) return build();
  const fs::path path = *folder / concat(entry_prefix, digest(key));
  const std::string header = concat("ricci kernel, key of ", key.size(), " bytes\n", key);
  const std::size_t start = header.size() + digest("").size();
  if (const auto entry = is_private(path) ? read_file(path) : std::nullopt;
      entry && entry->size() > start && entry->starts_with(header)) {
    std::string binary = entry->substr(start);
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    if (entry->compare(header.size(), start - header.size(), digest(binary)) == 0) return binary;
  }
  std::string binary = build();
  static std::atomic<unsigned> stored = 0;
  constexpr unsigned stores_between_evictions = 256;
  if (publish(path, header + digest(binary) + binary) && stored++ % stores_between_evictions == 0) evict(*folder);
  return binary;
}

std::string save_failed_source(const std::string& source) {
  const auto folder = directory();
  const fs::path path = folder.value_or("") / concat(entry_prefix, digest(source), ".cpp");
  return folder && publish(path, source) ? path.string() : "";
}

}  // namespace ricci
