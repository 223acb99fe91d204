#pragma once

#include <string>
#include <vector>

namespace ricci {

/// Something that ricci needs at run time.
struct Finding {
  std::string what;
  bool found = false;
  std::string text;  ///< where it is and which version, or how to get it
};

/// The devices, compilers, libraries and cache that this process would use. Runs a small kernel on each
/// device, whose findings are named "CPU" and "cuda:0" onwards. Initialises the CUDA driver.
[[nodiscard]] std::vector<Finding> survey();

}  // namespace ricci
