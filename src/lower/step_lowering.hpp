#pragma once

#include "classify/algebra.hpp"
#include "classify/recurrence.hpp"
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

}  // namespace ricci
