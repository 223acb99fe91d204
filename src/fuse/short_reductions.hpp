#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Writes short reductions out item by item, where threads or lanes are better spent on the outputs; with `is_forced`,
/// wherever they are as short as a tuple. Returns whether it has.
bool write_out_short_reductions(PlanBuilder& builder, std::span<Statement> nest, bool is_forced = false);

}  // namespace ricci
