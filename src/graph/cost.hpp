#pragma once

#include <cmath>

#include "graph/group.hpp"

namespace ricci {

struct Estimate {
  /// How long a group takes, as the bytes that could be moved in that time. Infinite if no skeleton has room for it,
  /// or if it has a reduction that needs a kernel of its own.
  double cost = HUGE_VAL;
  bool is_too_large = false;  ///< compilers take far longer over it than over its parts
};

/// It adds nothing to the plan.
[[nodiscard]] Estimate estimate(PlanBuilder& builder, const Group& group);

/// Roughly, the instructions of the node itself.
[[nodiscard]] double weight_of(const PlanBuilder& builder, ExprId id);

}  // namespace ricci
