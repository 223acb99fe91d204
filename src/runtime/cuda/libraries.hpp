#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace ricci {

/// One of the libraries that NVIDIA ships apart from the driver.
struct NvidiaLibrary {
  std::string_view title;    ///< as people write it
  std::string_view stem;     ///< of lib<stem>.so
  std::string_view package;  ///< of the wheel nvidia-<package>
  std::string_view conda_package;
  const char* variable;  ///< if the environment has it, that is the only place
};

/// Opens each copy of the library, best first, until `take` accepts one. It is given a handle for `dlsym`, and returns
/// why that copy does not do, or an empty string. Copies are looked for in the process, in wheels, in conda, on the
/// loader's path and in toolkits, in versions that suit the driver and the GPU. With none, throws, saying what to
/// install.
void open_nvidia_library(const NvidiaLibrary& library, int capability, const std::function<std::string(void*)>& take);

/// Why a library from this major version of CUDA does not suit the driver or the GPU, or an empty string.
[[nodiscard]] std::string objection_to(int major, int capability);

}  // namespace ricci
