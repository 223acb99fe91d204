#pragma once

#include "graph/group.hpp"

namespace ricci {

/// A recurrence and the one nest that reads its table, with that table never stored.
struct Untabled {
  Graph operations;  ///< in place of the recurrence: they leave what the reader wants in small arrays
  Group reader;
};

/// None unless the reader only reduces the table along the steps, or reads its last step. Nothing between the two may
/// write what the reader reads.
[[nodiscard]] std::optional<Untabled> without_table(PlanBuilder& builder, const Group& recurrence, ArrayId table,
                                                    const Group& reader, bool is_blank);

}  // namespace ricci
