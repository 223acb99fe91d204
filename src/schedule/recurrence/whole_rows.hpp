#pragma once

#include "classify/algebra.hpp"
#include "classify/recurrence.hpp"
#include "plan/builder.hpp"

// The launches of a recurrence whose rows each take one pass.

namespace ricci {

void schedule_in_order(PlanBuilder& builder, const Recurrence& recurrence, Obstacle obstacle, std::string_view purpose);

/// A scan, if that pays. `recurrence` is `whole` with its totals apart.
void schedule_with_algebra(PlanBuilder& builder, const Recurrence& whole, const Recurrence& recurrence,
                           const Algebra& algebra, std::string_view purpose);

}  // namespace ricci
