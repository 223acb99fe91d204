#pragma once

#include "graph/group.hpp"

namespace ricci {

// What fusion does across the steps of a block.

/// A block of a few steps, each of a few values for each row, as one nest. None if it would be several.
[[nodiscard]] std::optional<Group> as_one_nest(PlanBuilder& builder, const Group& block);

/// One step of a block, if it has a chain, which no kernel for a whole block could match.
[[nodiscard]] std::optional<Graph> step_with_chains(PlanBuilder& builder, const Group& block);

/// Launches that take some steps of a block.
struct FusedSteps {
  Graph graph;
  std::int64_t steps = 1;
  bool can_be_last = true;  ///< it stores all that is read after the block
};

/// The cheapest way to take the block's steps, at most `most` at a time. A step may write an array to a second buffer,
/// so that a copy back is a swap. With `is_last`, the result can be.
[[nodiscard]] FusedSteps fuse_steps(PlanBuilder& builder, const Group& block, std::int64_t most, bool is_last);

}  // namespace ricci
