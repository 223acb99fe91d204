#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

// What a loop becomes, for statements of its body that need no other.

/// Whether the statement writes the same elements at each of the loop's steps.
[[nodiscard]] bool has_steady_target(const Program& program, const Statement& statement, IndexId loop);

/// The statement with the loop as its outermost.
[[nodiscard]] Statement with_loop(TreeBuilder& builder, Statement statement, IndexId loop);

/// Without the loop, if the statement only folds items into its elements, or overwrites them.
[[nodiscard]] std::optional<Items> as_reduction(TreeBuilder& builder, const Statement& statement, IndexId loop);

/// Where the statement writes, or changes what its element holds: its filter, and the tests that keep the old value.
[[nodiscard]] ExprId condition_of(TreeBuilder& builder, const Statement& statement);

/// Takes each `if v > best: best = v; at = i` out of the body. Returns what finds the step that wins, and runs only
/// that.
[[nodiscard]] Items take_contests(TreeBuilder& builder, Control& loop);

}  // namespace ricci
