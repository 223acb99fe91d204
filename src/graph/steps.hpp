#pragma once

#include "classify/algebra.hpp"
#include "classify/recurrence.hpp"
#include "graph/group.hpp"
#include "monoid/monoid.hpp"

namespace ricci {

// Groups that take steps in order.

/// Steps that each have the state of one bin.
struct KeyedSteps {
  std::vector<Loop> loops;  ///< in whose order they are taken
  std::vector<ExprId> key;  ///< a step that has one of these out of bounds is in no bin, and has a state of its own
  std::vector<std::int64_t> shape;  ///< those bounds
  ExprId has_bin{};                 ///< or else the same
  /// Its rows, held values, stores and edge, in terms of the loops. A start is read at a bin's first step, and what is
  /// stored once is stored at its last. All that is without the state is evaluated whatever guards it.
  Recurrence step{};
};

/// The loops that are neither rows nor independent.
[[nodiscard]] std::vector<Loop> serial_loops(const Statement& statement, const std::vector<Row>& rows,
                                             const std::vector<IndexId>& independent);

/// The region as a recurrence whose state fits in registers, or else why it is none. Only `kept` are stored. If its
/// state decides whether it fails, its transitions say so.
[[nodiscard]] std::variant<Recurrence, std::optional<Obstacle>> recurrence_of(PlanBuilder& builder,
                                                                              const Region& region, Loop time,
                                                                              const std::set<ArrayId>& kept);

/// Or else what prevents one. If only its totals do, it sets those apart.
[[nodiscard]] std::variant<Algebra, std::string> algebra_of(PlanBuilder& builder, Recurrence& recurrence);

/// Whether the call's options let a scan use the recurrence's algebra.
[[nodiscard]] inline bool may_scan(const PlanBuilder& builder, const Algebra& algebra, const Recurrence& recurrence) {
  return builder.request.options.regroup || is_exact(algebra, builder.program[recurrence.held[0].load].type);
}

/// Whether rows are so few and long that each is cut into stretches.
[[nodiscard]] bool is_cut(const PlanBuilder& builder, std::int64_t rows, Loop time);
/// Whether a row's number is affine in their indices.
[[nodiscard]] bool has_dense_rows(const PlanBuilder& builder, const Recurrence& recurrence);
/// Whether a step is harmless from a state that the loop never has: it calls no C++, and has no range that may be
/// endless.
[[nodiscard]] bool may_guess(const PlanBuilder& builder, const Recurrence& recurrence);
/// Null unless it has one whose summaries would pay.
[[nodiscard]] std::unique_ptr<Monoid> monoid_of(PlanBuilder& builder, const Recurrence& recurrence);

/// Whether the recurrence has an algebra, and so few and long rows that a scan is likely to take it.
[[nodiscard]] bool is_scan(PlanBuilder& builder, Recurrence recurrence);

}  // namespace ricci
