#pragma once

#include "classify/recurrence.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// A region in which each row has several neighbouring threads of a GPU, its *lanes*. Each holds a part of the state's
/// longest axis, a reduction along that axis goes across them, and all compute the rest alike.
struct Laned {
  std::vector<Statement> statements;
  std::vector<Row> rows;  ///< the last is the lane
};

/// None if the rows alone keep the device busy, or the state's parts along that axis depend on each other. With
/// `wants_most`, rows get as many lanes as they can have, so that each thread's state is small.
[[nodiscard]] std::optional<Laned> with_lanes(PlanBuilder& builder, const Region& region, IndexId time,
                                              const std::vector<Row>& rows, bool wants_most = false);

/// The largest parts of a steady step that are the same in all of a row's lanes, and follow from its inputs alone. None
/// if they cost too little for the lanes to take turns at them.
[[nodiscard]] std::vector<ExprId> common_to_lanes(const PlanBuilder& builder, const Recurrence& recurrence);

}  // namespace ricci
