#pragma once

#include "classify/recurrence.hpp"
#include "plan/builder.hpp"

namespace ricci {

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

/// Sorts the steps by bin, and takes them as one recurrence that starts again with each bin. Nothing fails.
void plan_sorted_steps(PlanBuilder& builder, const KeyedSteps& steps);

}  // namespace ricci
