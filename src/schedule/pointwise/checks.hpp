#pragma once

#include "graph/hazards.hpp"

namespace ricci {

/// Runs all of the statement's checks, in parallel, and stores nothing. Its faults must not depend on what it writes.
void plan_checks(PlanBuilder& builder, const Statement& statement);
/// The same if it can fail, and then raises its faults.
void check_first(PlanBuilder& builder, const Statement& statement);

}  // namespace ricci
