#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

// Control as blocks with fixed ranges that do not nest, which is what the gradient's passes take.

/// The loop with a fixed range of this many steps, and no condition. Those that it would not have taken do nothing.
[[nodiscard]] Control with_steps(TreeBuilder& builder, Control loop, std::int64_t steps);

/// Joins nested loops, none of which has a condition or a range from data, into one. Branches become filters.
[[nodiscard]] Items as_single_blocks(TreeBuilder& builder, Items items);

}  // namespace ricci
