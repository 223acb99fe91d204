#pragma once

#include "graph/rules.hpp"

namespace ricci {

/// For a region that reads its targets many steps back, or keeps them in a ring. If all lags are multiples of a period,
/// steps that differ modulo that are separate rows. Otherwise, on a GPU, steps nearer than the least lag run together.
[[nodiscard]] std::optional<OtherSteps> split_long_lags(PlanBuilder& builder, const SerialRegion& steps);

}  // namespace ricci
