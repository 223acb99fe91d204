#pragma once

#include <map>
#include <set>

#include "plan/builder.hpp"

// A scatter of rows often has a sum over the same rows beside it: the gradient of weighted messages is such a pair. A
// GPU can find both in one pass.

namespace ricci {

/// Whether a row's threads, with four items each, divide a warp.
[[nodiscard]] inline bool is_part_of_warp(std::int64_t length) {
  return length >= 4 && length <= 4 * hardware::warp_size && length == floor_power(length);
}

/// By a scatter's position, that of a statement which only sums over its rows, and may run at the same time. Neither
/// can fail. The statements in `skipped` do not run.
[[nodiscard]] std::map<std::size_t, std::size_t> find_row_sums(const PlanBuilder& builder,
                                                               const std::set<std::size_t>& skipped);

/// The sum's item, and its target's subscripts, in the scatter's indices.
struct RowSum {
  ExprId item;
  std::vector<ExprId> subscripts;
};
[[nodiscard]] RowSum in_terms_of(Program& program, const Statement& sum, const Statement& scatter);

}  // namespace ricci
