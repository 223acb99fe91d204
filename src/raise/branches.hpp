#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// If-conversion: turns each branch into filters of its statements. A branch that has a block stays, unless
/// `through_blocks`; those must then have no conditions.
[[nodiscard]] Items as_filters(TreeBuilder& builder, Items items, bool through_blocks);

/// The same for a loop's body, as `propagate` then leaves it, without what is dead. `live` are the arrays that may be
/// read after the loop.
void convert_branches(TreeBuilder& builder, Control& loop, const Arrays& live, bool through_blocks);

}  // namespace ricci
