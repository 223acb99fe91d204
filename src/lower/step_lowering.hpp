#pragma once

#include "classify/algebra.hpp"
#include "classify/recurrence.hpp"
#include "lower/nest.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Gives an empty nest the recurrence's axes and functions, and arranges it. With an algebra, also what a scan needs.
/// Targets are read from where the builder has them, and written to `targets`. Returns what the state is.
ScanConfig lower_recurrence(PlanBuilder& builder, Nest& nest, const Recurrence& recurrence, const Algebra* algebra,
                            const Table<ArrayId, BufferId>& targets, bool steered = false);

}  // namespace ricci
