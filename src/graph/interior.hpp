#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Narrower ranges for some indices.
using NarrowRanges = std::map<IndexId, Steps>;

/// A map away from its edges, where its tests of indices have one answer, and nothing is clamped or wraps round.
struct Interior {
  NarrowRanges box;
  std::vector<ExprId> values;  ///< of its statements
};

/// None if the map has no such tests, or is too small for a second copy of its code to pay.
[[nodiscard]] std::optional<Interior> find_interior(PlanBuilder& builder, std::span<const Statement> map);

}  // namespace ricci
