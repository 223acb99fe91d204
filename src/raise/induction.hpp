#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// Gives a `while` that counts up to a limit that range, and puts a formula in place of each integer that a loop
/// steps by a constant. Inner loops come first. The items must be as `propagate` leaves them.
[[nodiscard]] Items solve_inductions(TreeBuilder& builder, Items items);

}  // namespace ricci
