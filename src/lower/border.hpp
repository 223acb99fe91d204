#pragma once

#include "lower/lowering.hpp"

namespace ricci {

/// If the map's tests of its indices have one answer away from its edges, lowers it with and without them.
bool lower_with_border(PlanBuilder& builder, Nest& nest, Lowering& lowering, std::span<const Statement> map);

}  // namespace ricci
