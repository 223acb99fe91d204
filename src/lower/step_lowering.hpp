#pragma once

#include "classify/algebra.hpp"
#include "graph/reverse_sweep.hpp"
#include "lower/nest.hpp"
#include "plan/builder.hpp"

namespace ricci {

struct StepChoices {
  bool steered = false;
  bool reads_packs = false;     ///< which depends on addresses, so that a scan's bits would too
  std::vector<Stored> parts{};  ///< for each total, a row's first part
};

/// Gives an empty nest the recurrence's axes and functions, and arranges it. With an algebra, also what a scan needs.
/// Targets are read from where the builder has them, and written to `targets`. Returns what the state is.
ScanConfig lower_recurrence(PlanBuilder& builder, Nest& nest, const Recurrence& recurrence, const Algebra* algebra,
                            const Table<ArrayId, BufferId>& targets, const StepChoices& choices = {});

/// The same, with the forward steps' values last in the state. The row that is summed is the last but for its lanes.
ScanConfig lower_reverse_sweep(PlanBuilder& builder, Nest& nest, const ReverseSweep& sweep);

}  // namespace ricci
