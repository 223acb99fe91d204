#pragma once

#include "gradient/flows.hpp"

// Changes of variable in a flow.

namespace ricci {

/// Whether `subscript` is a multiple of the index, plus something that can be known without it.
[[nodiscard]] bool can_solve(Workbench& bench, const Flow& flow, ExprId subscript, IndexId index);

/// Replaces the index by the value for which `subscript == element`, and guards the flow with there being one.
void solve(Workbench& bench, Flow& flow, ExprId subscript, IndexId index, ExprId element);

/// Replaces each index of the subscripts whose range is not fixed by one along an axis that it runs over, if there is
/// such an axis. In compressed rows, that turns "for each row, its items" into "for each item, its rows".
///
/// Where the rows' ranges are out of order, an item would have to look at most of the rows. If `may_give_up`, the flow
/// is then empty, and the condition that is returned holds.
ExprId fix_ragged_indices(Workbench& bench, Flow& flow, bool may_give_up);

}  // namespace ricci
