#pragma once

#include "plan/plan.hpp"

namespace ricci {

/// All that the plan does, down to its kernels' arguments and generated source, for comparing two builds.
[[nodiscard]] std::string listing(const Plan& plan, DeviceKind device);

}  // namespace ricci
