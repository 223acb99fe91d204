#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ricci {

/// The host's C++ compiler: the one that RICCI_CXX names, or else the first of c++, g++ and clang++ on the PATH.
[[nodiscard]] const std::optional<std::filesystem::path>& cpu_compiler();

/// Compiles `source` for this processor, through the disk cache, and opens it. Returns a handle for `dlsym`.
[[nodiscard]] void* load_cpu_library(const std::string& source);

/// The compiler's path and version, from a library that it builds now. Throws, saying what to do, if it cannot.
[[nodiscard]] std::string describe_cpu_compiler();

}  // namespace ricci
