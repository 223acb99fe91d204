#pragma once

#include "graph/group.hpp"

namespace ricci {

/// A recurrence and a nest that has read its table, and no longer does.
struct Folded {
  Graph operations;  ///< in place of the recurrence: they leave what the reader wants in small arrays
  Group reader;
};

struct TableUse {
  bool is_blank = false;        ///< it holds nothing before the recurrence
  bool is_needed = false;       ///< by anything but the reader; if not, it is never stored
  bool only_last_step = false;  ///< the reader must then have no more use for it
};

/// None unless the reader only reduces the table along the steps, or reads its last step. The caller must see that the
/// reads and writes which the operations take over may pass what stands between the two.
[[nodiscard]] std::optional<Folded> fold_into(PlanBuilder& builder, const Group& recurrence, ArrayId table,
                                              const Group& reader, TableUse use);

}  // namespace ricci
