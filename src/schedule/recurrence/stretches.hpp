#pragma once

#include "monoid/monoid.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Runs each row in stretches, which start from the monoid's summaries, or with none from guesses: see
/// kernels/common/stretches.hpp. Returns a boolean in memory, which says whether a step has failed.
BufferId schedule_stretches(PlanBuilder& builder, const Recurrence& recurrence, Monoid* monoid,
                            std::string_view purpose);

}  // namespace ricci
