#pragma once

#include "ir/program_builder.hpp"
#include "plan/builder.hpp"

// Statements that the planner writes for itself, over scratch arrays. They never fail: a bad read gives 0, and a bad
// write is skipped.

namespace ricci {

/// They must have the same loops, and all their iterations must be independent.
void plan_own_maps(PlanBuilder& builder, std::vector<Statement> statements, std::string_view purpose);

}  // namespace ricci
