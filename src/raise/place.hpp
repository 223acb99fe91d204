#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// Whether the items are faster with launches of their own than in a thread, where that many could run side by side.
[[nodiscard]] bool is_worth_launches(TreeBuilder& builder, std::span<const Item> items, std::int64_t side_by_side);

/// A statement as blocks, one for each of its loops.
[[nodiscard]] Items as_blocks(TreeBuilder& builder, Statement statement);

/// Gives each loop whose range is a formula of other indices a fixed one, and the statement a filter. Returns whether
/// all its ranges are then fixed.
bool fix_ranges(TreeBuilder& builder, Statement& statement);

/// Whether the planner's scatter over ragged ranges takes it.
[[nodiscard]] bool is_ragged_scatter(TreeBuilder& builder, const Statement& statement);

/// Gives each block its runner, and each range a form that the runner can take.
[[nodiscard]] Items place(TreeBuilder& builder, Items items);

}  // namespace ricci
