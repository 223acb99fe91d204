#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// Forward substitution. Formulas take the place of the single numbers that hold them, and blocks that the sizes
/// decide are dropped or opened.
///
/// Inside a loop, each run of statements also gets one form: its writes to arrays come first, those to one element are
/// joined, and each single number is then written once, all from the values that the run started with. What may fail
/// is evaluated where it was, by a statement that `remove_dead` can drop.
[[nodiscard]] Items propagate(TreeBuilder& builder, Items items, bool is_in_loop);

}  // namespace ricci
