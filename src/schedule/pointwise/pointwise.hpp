#pragma once

#include "lower/assignment.hpp"

namespace ricci {

// Maps and reductions. One of these that returns false has found that its preconditions do not hold at these sizes, and
// has left the target alone.

bool plan_pointwise(PlanBuilder& builder, const Statement& statement);
/// For a pointwise statement with a plain target, and a reduction whose range is not fixed.
bool plan_ragged(PlanBuilder& builder, const Statement& statement);
void plan_assignment(PlanBuilder& builder, const Assignment& assignment);
/// Reductions over the same rows, and a map along them, as one kernel.
bool plan_rows(PlanBuilder& builder, const Assignment& assignment);

/// Gives kernels of their own to the reductions in `statement` that would be repeated, or are too large for a loop
/// inside a kernel. Those `kept` stay where they are.
void hoist_reductions(PlanBuilder& builder, const Statement& statement, const std::vector<ExprId>& kept = {},
                      bool speculative = false);
/// Plans a part of the statement's value into such memory.
Stored store_ahead(PlanBuilder& builder, const Statement& statement, ExprId id, DType type,
                   const std::vector<IndexId>& indices, bool speculative);

}  // namespace ricci
