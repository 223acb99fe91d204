#pragma once

#include "plan/plan.hpp"

namespace ricci {

/// Chooses buffers, skeletons, loop orders and tiles. Never fails: the plain loop is always a plan.
[[nodiscard]] Plan plan(const Request& request);

}  // namespace ricci
