#pragma once

#include "graph/group.hpp"

namespace ricci {

/// Adds the launches of each group, in order.
void plan_groups(PlanBuilder& builder, const Graph& graph);

}  // namespace ricci
