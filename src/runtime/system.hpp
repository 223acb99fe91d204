#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ricci {

/// Empty if the variable is not set.
[[nodiscard]] std::string environment(const char* name);

/// What a value of `errno` means.
[[nodiscard]] std::string error_text(int error);

/// Owns a file descriptor, or the -1 of a call that failed.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// None if the file cannot be read.
[[nodiscard]] std::optional<std::string> read_file(const std::filesystem::path& path);
[[nodiscard]] std::optional<std::string> read_all(int descriptor);
/// Fills an empty file, or sets `errno`. Never raises SIGXFSZ.
[[nodiscard]] bool write_all(int descriptor, std::string_view bytes);

/// The names in a folder that start with `prefix`. None if it cannot be read.
[[nodiscard]] std::vector<std::string> names_in(const std::filesystem::path& folder, std::string_view prefix);

/// The absolute path of a program that is given by a path, or by a name on the PATH.
[[nodiscard]] std::optional<std::filesystem::path> find_program(const std::string& name);

/// Where to look for NVIDIA's wheels and for a compiler's: a Python's site-packages.
void add_package_directory(std::string path);
[[nodiscard]] std::vector<std::filesystem::path> package_directories();

/// The paths of the shared libraries that the process has loaded.
[[nodiscard]] std::vector<std::string> loaded_libraries();
/// The file that the loader took a function from.
[[nodiscard]] std::filesystem::path library_of(const void* function);

/// FNV-1a, as 16 hexadecimal digits.
[[nodiscard]] std::string digest(std::string_view bytes);

/// The file's real path, size and time: enough to notice that a compiler has been replaced. The time is in seconds,
/// which is all that a container's image keeps.
[[nodiscard]] std::string identity_of(const std::filesystem::path& path);

/// Guards the tables that all kernels share. A fork waits for it, so that the child finds it free.
[[nodiscard]] std::mutex& tables_mutex();

/// Runs `work` on a thread whose stack fits the deepest expression that the limits allow, and passes on what it throws.
void run_on_deep_stack(const std::function<void()>& work);

}  // namespace ricci
