#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Sums products in a cheaper order, and writes short reductions out item by item.
[[nodiscard]] Statement simplify(PlanBuilder& builder, Statement statement);

}  // namespace ricci
