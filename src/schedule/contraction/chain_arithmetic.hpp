#pragma once

#include "graph/chain.hpp"

// Shorter forms of a pair's operations, which on a GPU take longer than its products do.

namespace ricci {

/// For a float32 division by a number that the sizes decide, the same quotient with no branch. Any other is left as it
/// is.
[[nodiscard]] ExprId without_division(PlanBuilder& builder, ExprId id);

/// The chain's items, with one exponential for each pair in place of several that differ by a shift, and without their
/// tests for infinite scores. A weight is then the same, or else not finite.
[[nodiscard]] std::vector<ExprId> with_shared_exponentials(PlanBuilder& builder, const Chain& chain,
                                                           std::vector<ExprId> items);

/// Whether `rough::exp` will do: the scores are products of halves, and each exponential is only a term or a factor of
/// a weight.
[[nodiscard]] bool may_be_rough(const PlanBuilder& builder, const Chain& chain);

}  // namespace ricci
