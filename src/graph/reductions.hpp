#pragma once

#include "graph/extents.hpp"

namespace ricci {

// What may be done with a reduction.

/// Whether the reduction has at least `items`, and the call's options let it leave the plain loop.
[[nodiscard]] bool suits_tiles(const PlanBuilder& builder, const Expr& expr, std::int64_t items);
/// The same, and a skeleton may regroup it.
[[nodiscard]] bool suits_skeleton(const PlanBuilder& builder, const Expr& expr, std::int64_t items);
/// Whether its range varies, and the ragged skeleton may share it out.
[[nodiscard]] bool suits_ragged(const PlanBuilder& builder, const Expr& expr);

/// Whether a plain reducer must take the reduction's items in their order.
[[nodiscard]] bool needs_order(const Program& program, const Expr& reduction);
/// Whether it may run where a guard would have kept it from running.
[[nodiscard]] bool is_harmless(const PlanBuilder& builder, ExprId id);

/// Whether a row's threads, with four items each, divide a warp.
[[nodiscard]] inline bool is_part_of_warp(std::int64_t length) {
  return length >= 4 && length <= 4 * hardware::warp_size && length == floor_power(length);
}

/// On a GPU, the reduction's one index, if it runs in fours along rows that data choose.
[[nodiscard]] std::optional<IndexId> index_of_gathered_rows(const PlanBuilder& builder, const Expr& reduction);

}  // namespace ricci
