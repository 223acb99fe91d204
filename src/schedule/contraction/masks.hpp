#pragma once

#include "graph/chain.hpp"

namespace ricci {

/// Conditions on a chain's indices, with their truths. Where any fails, a pair adds nothing to any total, as long as
/// its scores and the values of its row and column are finite.
using Mask = std::map<ExprId, bool>;

[[nodiscard]] Mask mask_of(PlanBuilder& builder, const Chain& chain);

/// Whether that really takes finite scores, as it does for a mask that is a factor or a term.
[[nodiscard]] bool trusts_scores(PlanBuilder& builder, const Chain& chain, const Mask& mask);

/// The first and the last of some rows, and of some columns.
using Corners = std::array<ExprId, 4>;

/// Whether the mask may hold anywhere within the corners, and whether it surely holds everywhere.
[[nodiscard]] std::pair<ExprId, ExprId> overlap_with(PlanBuilder& builder, const Chain& chain, const Mask& mask,
                                                     const Corners& corners);

}  // namespace ricci
