#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// Replaces the short loops inside a long one by their steps, if that leaves it only statements, so that it can be a
/// recurrence. Returns whether it has.
bool write_out_inner_loops(TreeBuilder& builder, Control& loop);

}  // namespace ricci
