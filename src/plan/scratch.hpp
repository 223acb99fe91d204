#pragma once

#include "plan/plan.hpp"

namespace ricci {

/// Places the plan's scratch buffers. Those that are not in use at the same time share memory, and one that no command
/// uses takes none.
void place_scratch(Plan& plan);

}  // namespace ricci
