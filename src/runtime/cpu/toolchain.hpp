#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cpu/work_folder.hpp"

namespace ricci {

/// The host's C++ compiler: the one that RICCI_CXX names, or else the first of c++, g++ and clang++ on the PATH, or
/// else that of the Python package ziglang.
[[nodiscard]] const std::optional<std::filesystem::path>& cpu_compiler();

using Words = std::vector<std::string>;

/// The commands that make kernel.so of a folder's kernel.cpp, in order. The first is the one that compiles.
[[nodiscard]] std::vector<Words> build_commands(const WorkFolder& folder);

/// All that a library depends on, beside its source. Empty if the system does not say what its processor is.
[[nodiscard]] const std::string& toolchain_identity();

/// Whether kernels round a fused product and its sum once.
[[nodiscard]] bool has_fused_instructions();

}  // namespace ricci
