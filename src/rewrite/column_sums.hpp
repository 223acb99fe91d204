#pragma once

#include "graph/group.hpp"

namespace ricci {

/// Has a nest that makes passes over rows also take the items of sums across those rows, such as the gradient of a
/// normalisation's weights, where that saves reading them again. It first takes any later pass that stands in the way.
[[nodiscard]] std::optional<Graph> join_column_sums(PlanBuilder& builder, const Graph& groups, const Scope& scope);

}  // namespace ricci
