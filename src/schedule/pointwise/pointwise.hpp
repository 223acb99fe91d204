#pragma once

#include "lower/assignment.hpp"

namespace ricci {

// Maps and reductions.

/// Plans the statements of a nest as one kernel, or as the launches of one skeleton. `targets` has the buffers that
/// they write, where those are not their arrays' own. See `Group` for `column_sums`.
void plan_nest(PlanBuilder& builder, std::span<const Statement> nest, std::string_view purpose = {},
               const std::map<ArrayId, BufferId>& targets = {}, std::span<const Statement> column_sums = {});

// For the shapes of these names.
void plan_ragged(PlanBuilder& builder, const Assignment& assignment);
void plan_rows(PlanBuilder& builder, const Assignment& assignment);

}  // namespace ricci
