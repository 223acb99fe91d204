#pragma once

#include <map>

#include "plan/plan.hpp"

// Each throws an internal error that names its pass. They do not call the passes' own tests, which they check.

namespace ricci {

/// Before each buffer moves into its home: those that will share one hand it on within a launch, element by element.
void verify_merges(const Plan& plan, const std::map<BufferId, BufferId>& homes);

/// Interleaved launches are pairs within one repeat, whose tasks have the same rows of what either writes.
void verify_interleaving(const Plan& plan);

}  // namespace ricci
