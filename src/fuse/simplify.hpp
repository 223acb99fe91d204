#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Drops what is evaluated only for its faults, and sums products in a cheaper order.
[[nodiscard]] Statement simplify(PlanBuilder& builder, Statement statement, Reads reads);

/// The same order for the sums that a recurrence would write out, whose parts its elements then share.
void regroup_short_sums(PlanBuilder& builder, Statement& statement);

/// Writes short reductions out item by item, where threads or lanes are better spent on the outputs; with `is_forced`,
/// wherever they are as short as a tuple. Returns whether it has.
bool write_out_short_reductions(PlanBuilder& builder, std::span<Statement> nest, bool is_forced = false);

}  // namespace ricci
