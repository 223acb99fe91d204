#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// Replaces the short loops inside a long one by their steps, if that leaves it only statements, so that it can be a
/// recurrence. Returns whether it has.
bool write_out_inner_loops(TreeBuilder& builder, Control& loop);

/// A local that is a reduction keeps its name for several readers, which may since have become one statement. If it is
/// short, this writes it out, so that `propagate` can put it there and no step need store it. Returns whether it has.
bool write_out_lone_totals(TreeBuilder& builder, Items& body, const Arrays& live);

}  // namespace ricci
