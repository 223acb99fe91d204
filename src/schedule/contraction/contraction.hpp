#pragma once

#include "lower/assignment.hpp"

namespace ricci {

/// Plans a map that lays a matrix out, or that takes one in, for the given purpose.
using PlanPart = std::function<void(const Statement& part, std::string_view purpose)>;

// For the shapes `library` and `tile`.
void plan_product(PlanBuilder& builder, const Assignment& assignment, const PlanPart& plan_part);
void plan_tiles(PlanBuilder& builder, const Assignment& assignment);

}  // namespace ricci
