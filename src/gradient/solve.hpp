#pragma once

#include "gradient/flows.hpp"
#include "tuning/tuning.hpp"

// Changes of variable in a flow.

namespace ricci {

/// Whether `subscript` is a multiple of the index, plus something that can be known without it.
[[nodiscard]] bool can_solve(GradientBuilder& builder, const Flow& flow, ExprId subscript, IndexId index);

/// Replaces the index by the value for which `subscript == element`, and guards the flow with there being one.
void solve(GradientBuilder& builder, Flow& flow, ExprId subscript, IndexId index, ExprId element);

/// Conditions under which turning a flow round does not pay, so that it must be a scatter.
struct Waste {
  ExprId emptied;  ///< the flow is then empty
  ExprId left;     ///< it is not, and must be skipped
};

/// Replaces each index of the subscripts whose range is not fixed by one along an axis that it runs over, if there is
/// such an axis. In compressed rows, that turns "for each row, its items" into "for each item, its rows".
///
/// Where the rows' ranges are out of order or nested, an item may have to look at most of the rows. If `may_give_up`,
/// the result tests the data for that.
Waste fix_ragged_indices(GradientBuilder& builder, Flow& flow, bool may_give_up);

}  // namespace ricci
