#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Drops what is evaluated only for its faults, and sums products in a cheaper order.
[[nodiscard]] Statement simplify(PlanBuilder& builder, Statement statement, Reads reads);

/// Writes them out item by item, where threads or lanes are better spent on the outputs; with `is_forced`, wherever
/// they are as short as a tuple. Returns whether it has.
bool write_out_short_reductions(PlanBuilder& builder, std::span<Statement> nest, bool is_forced = false);

}  // namespace ricci
