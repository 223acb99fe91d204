#pragma once

#include "graph/chain.hpp"
#include "lower/assignment.hpp"

namespace ricci {

/// Plans a map that lays a matrix out, or that takes one in, for the given purpose.
using PlanPart = std::function<void(const Statement& part, std::string_view purpose)>;

// For the shapes `library` and `tile`.
void plan_product(PlanBuilder& builder, const Assignment& assignment, const PlanPart& plan_part);
void plan_tiles(PlanBuilder& builder, const Assignment& assignment, const PlanPart& plan_part);

/// The statements store what follows from its totals.
void plan_chain(PlanBuilder& builder, const Chain& chain, std::span<const Statement> statements);

}  // namespace ricci
