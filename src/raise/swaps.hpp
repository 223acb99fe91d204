#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// Where a loop swaps large arrays, has them change roles instead. The loop is unrolled until they are back in their
/// places; or if data decide whether a step swaps, it keeps count, and each item that uses them branches on that.
/// Returns whether there was such a loop.
bool swap_roles(TreeBuilder& builder, Items& items);

}  // namespace ricci
