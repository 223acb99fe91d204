#pragma once

#include "classify/recurrence.hpp"
#include "graph/group.hpp"

namespace ricci {

/// A gradient's steps in reverse, with all that reads them: see derive/checkpoints/sweeps.hpp.
struct ReverseSweep {
  /// The forward steps, of the same rows, which it takes again from checkpoints. Their state stands in the reverse
  /// steps as it enters the forward one.
  struct Retrace {
    std::vector<Recurrence::Held> held;
    Recurrence::Transition edge;
    Recurrence::Transition steady;
  };

  Recurrence reverse;
  Retrace forward{};
  std::int64_t tail = 1;  ///< the last steps in reverse, for which neither steady step holds
  /// Each sums one of the tables in `items` for a step. The sweep sums those over `summed_row` as it goes.
  std::vector<Statement> row_sums{};
  std::set<ArrayId> items{};
  std::optional<IndexId> summed_row{};
  Effects effects{};
  std::set<ArrayId> overwritten{};  ///< state whose first values it computes itself

  /// Or else it is a recurrence like any other.
  [[nodiscard]] bool needs_own_skeleton() const { return !forward.held.empty() || !row_sums.empty(); }
};

}  // namespace ricci
