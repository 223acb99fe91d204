#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Returns false, having added nothing, if only the plain loop serves. Raises its own faults. With `protect`, it does
/// so before it writes to the target.
bool plan_scatter(PlanBuilder& builder, const Statement& statement, const Scatter& scatter, bool protect);
/// For a statement with a ragged loop. Raises its own faults.
void plan_ragged_scatter(PlanBuilder& builder, const Statement& statement, const Form& form);

}  // namespace ricci
