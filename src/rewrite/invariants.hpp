#pragma once

#include "graph/group.hpp"

namespace ricci {

/// Stores ahead the costly values that a nest's points share, where that costs clearly less than computing them again.
/// So it does not matter whether the program has named them.
[[nodiscard]] std::optional<Graph> store_invariants(PlanBuilder& builder, const Graph& groups, const Scope& scope);

}  // namespace ricci
