#pragma once

#include "graph/group.hpp"

namespace ricci {

/// A whole gradient's operations, of which one takes its steps in reverse, and with them all that reads those. On a
/// GPU it also takes the forward steps again, so that their history is not stored. None if its state does not fit in
/// registers, or if that would save no memory.
[[nodiscard]] std::optional<Graph> join_reverse_sweep(PlanBuilder& builder, const Items& items);

}  // namespace ricci
