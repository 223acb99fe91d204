#pragma once

#include "monoid/monoid.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Adds the launches that summarise all but the last of a row's `count` stretches, each of `length` steps, and compose
/// those. Afterwards, the recurrence's starts hold at the first step of any stretch.
void start_from_summaries(PlanBuilder& builder, Recurrence& recurrence, Monoid& monoid, std::int64_t count,
                          std::int64_t length);

}  // namespace ricci
