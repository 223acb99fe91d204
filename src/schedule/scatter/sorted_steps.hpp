#pragma once

#include "graph/steps.hpp"

namespace ricci {

/// Sorts the steps by bin, and takes them as one recurrence that starts again with each bin. Nothing fails.
void plan_sorted_steps(PlanBuilder& builder, const KeyedSteps& steps);

}  // namespace ricci
