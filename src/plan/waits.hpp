#pragma once

#include "plan/plan.hpp"

namespace ricci {

/// A GPU is idle from the end of one call's wait until the next call has launched its work. So a fill that the first
/// wait does not need is launched after it is marked, and runs while the host waits. This comes before `place_scratch`.
void fill_while_waiting(Plan& plan);

}  // namespace ricci
