#pragma once

#include "plan/builder.hpp"

namespace ricci {

// Which elements the statements of a nest touch.

enum class Overlap : std::uint8_t {
  same,   ///< at each point, they are one element
  apart,  ///< they never are, whatever the points
  unknown,
};

[[nodiscard]] Overlap overlap_of(Sizes& sizes, const std::vector<ExprId>& a, const std::vector<ExprId>& b);

/// The targets that one point of a nest reads where another may write. None if two points may write one element.
[[nodiscard]] std::optional<std::set<ArrayId>> raced_arrays(PlanBuilder& builder, std::span<const Statement> nest);

/// The subscripts that the statement writes along each axis, if it writes all their combinations, in any step.
[[nodiscard]] std::optional<std::vector<Interval>> box_of(const PlanBuilder& builder, const Statement& statement);

/// Whether the statements of a nest write every element of the array.
[[nodiscard]] bool writes_all(const PlanBuilder& builder, std::span<const Statement> nest, ArrayId array);

/// Whether they write every element that `earlier` does.
[[nodiscard]] bool overwrites(const PlanBuilder& builder, std::span<const Statement> nest, const Statement& earlier);

}  // namespace ricci
