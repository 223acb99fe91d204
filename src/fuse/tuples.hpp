#pragma once

#include "graph/cost.hpp"

namespace ricci {

// A short axis is a tuple: its elements are computed together, and what they share is computed once.

/// The nest or the scatter with a statement for each value of its short loops. None if it has no such loop, or would
/// have too few points left.
[[nodiscard]] std::optional<Group> as_tuples(PlanBuilder& builder, const Group& group);

/// A group and what it costs.
struct Candidate {
  Group group;
  Estimate estimate;
};

/// The group as it is or as tuples, whichever costs clearly less, with its short reductions written out and its equal
/// ones merged.
[[nodiscard]] Candidate at_its_best(PlanBuilder& builder, Group group);

}  // namespace ricci
