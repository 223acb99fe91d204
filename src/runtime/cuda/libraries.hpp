#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ricci {

[[nodiscard]] int driver_major_version();

/// Where one of NVIDIA's libraries may be, best first, in versions that are not above the driver's. `folder` is that of
/// its wheel for CUDA 12. If the environment has `variable`, that is the only place.
[[nodiscard]] std::vector<std::filesystem::path> library_candidates(std::string_view name, std::string_view folder,
                                                                    const char* variable);

}  // namespace ricci
