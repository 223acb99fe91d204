#pragma once

#include "classify/recurrence.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Recurrences that do the same when they run one after another, each with a part of the state. Each stores the values
/// that later ones need, for every step; the last makes all of the stores. None unless that gives a part a summary that
/// the whole has not, or a cheaper one.
[[nodiscard]] std::optional<std::vector<Recurrence>> split_cascade(PlanBuilder& builder, const Recurrence& whole);

}  // namespace ricci
