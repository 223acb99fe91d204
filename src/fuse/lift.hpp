#pragma once

#include "graph/group.hpp"

namespace ricci {

/// Makes operations of statements that run once each, in order. A reduction that a statement's kernel has no room for,
/// a factor that a BLAS needs in memory, and the checks that would keep it from a fast kernel become operations of
/// their own, ahead of it. `reads` is for all of them, if they are no longer as they were written.
[[nodiscard]] Graph lift(PlanBuilder& builder, std::span<const Statement> statements,
                         std::optional<Reads> reads = std::nullopt);

/// The same for those of the program's items that have iterations. A block is one operation, and with `keeps_whole`, so
/// is each other statement.
[[nodiscard]] Graph lift_items(PlanBuilder& builder, std::span<const Item> items, bool keeps_whole = false);

/// Gives a BLAS its factors in a half type where it may have them, and the sums that have a filter on one factor.
/// It follows `form_chains`, which needs products as they were written.
[[nodiscard]] std::optional<Graph> suit_to_blas(PlanBuilder& builder, const Graph& operations, const Scope& scope);

/// A statement that can fail, as its check and then a nest that cannot. None if it is no nest.
[[nodiscard]] std::optional<std::array<Group, 2>> split_off_check(PlanBuilder& builder, const Group& group);

}  // namespace ricci
