#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace ricci {

/// Empty if the variable is not set.
[[nodiscard]] std::string environment(const char* name);

/// None if the file cannot be read.
[[nodiscard]] std::optional<std::string> read_file(const std::filesystem::path& path);
bool write_all(int descriptor, std::string_view bytes);

/// The file's real path, size and time: enough to notice that a compiler has been replaced.
[[nodiscard]] std::string identity_of(const std::filesystem::path& path);

/// Guards the tables that all kernels share. A fork waits for it, so that the child finds it free.
[[nodiscard]] std::mutex& tables_mutex();

/// Runs `work` on a thread whose stack fits the deepest expression that the limits allow, and passes on what it throws.
void run_on_deep_stack(const std::function<void()>& work);

}  // namespace ricci
