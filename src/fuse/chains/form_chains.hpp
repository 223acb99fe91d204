#pragma once

#include "fuse/fuse.hpp"

namespace ricci {

/// A quick test.
[[nodiscard]] bool may_have_chains(PlanBuilder& builder, std::span<const Statement> statements);

/// Has chains take the reductions along the rows and columns of tables of scores, such as attention's, and the maps of
/// their totals. A table is either stored, or computed by chains alone, so that it has one value.
[[nodiscard]] Graph form_chains(PlanBuilder& builder, Graph operations, const Scope& scope);

}  // namespace ricci
