#pragma once

#include <string>

namespace ricci {

/// Compiles CUDA source, through the disk cache, into an image that the driver can load on a GPU of this compute
/// capability (90 for 9.0). NVRTC is opened on first use: one whose major version is not above the driver's.
[[nodiscard]] std::string compile_cuda(const std::string& source, int capability);

/// The path and version of the NVRTC for such a GPU. Throws, saying what to install, if there is none.
[[nodiscard]] std::string describe_nvrtc(int capability);

}  // namespace ricci
