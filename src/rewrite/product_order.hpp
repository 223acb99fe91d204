#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Takes each long reduction over several indices an index at a time, where that is cheaper or makes contractions.
[[nodiscard]] std::optional<Statement> order_products(PlanBuilder& builder, const Statement& statement);

/// The same for the sums that a recurrence would write out, whose parts its elements then share.
[[nodiscard]] std::optional<Statement> order_short_products(PlanBuilder& builder, const Statement& statement);

}  // namespace ricci
