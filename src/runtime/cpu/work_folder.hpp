#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "runtime/system.hpp"

namespace ricci {

/// Thrown where the fault is that of a work folder's file system, so that another may do.
struct UnfitFolder {
  std::string reason;
};

/// A private folder for one compile. If its process is killed, the next process to compile removes it.
class WorkFolder {
 public:
  explicit WorkFolder(const std::filesystem::path& parent);
  WorkFolder(WorkFolder&& other) noexcept : path_(std::exchange(other.path_, {})), lock_(std::move(other.lock_)) {}
  WorkFolder& operator=(WorkFolder&&) = delete;
  ~WorkFolder();

  [[nodiscard]] std::string file(std::string_view name) const { return path_ / name; }
  void write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
  Descriptor lock_;  ///< tells other processes that this one lives
};

/// Runs `work` in a new folder under TMPDIR and then, while it throws `UnfitFolder`, under the system's other temporary
/// directories. If none is fit, throws an error that says what could not be done: `purpose`.
void in_work_folder(std::string_view purpose, const std::function<void(WorkFolder)>& work);

}  // namespace ricci
