#pragma once

#include "graph/group.hpp"

namespace ricci {

/// Has chains take the reductions along the rows and columns of tables of scores, such as attention's, and the maps of
/// their totals. A table is either stored, or computed by chains alone, so that it has one value.
[[nodiscard]] std::optional<Graph> form_chains(PlanBuilder& builder, const Graph& operations, const Scope& scope);

}  // namespace ricci
