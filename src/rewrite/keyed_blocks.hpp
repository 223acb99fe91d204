#pragma once

#include "graph/rules.hpp"

namespace ricci {

/// For a region whose steps share only the elements that one key chooses.
[[nodiscard]] std::optional<OtherSteps> sort_keyed_steps(PlanBuilder& builder, const SerialRegion& serial);

}  // namespace ricci
