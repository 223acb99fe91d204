#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// The arrays whose values before the items may be read, if those in `after` may be afterwards.
[[nodiscard]] Arrays live_before(TreeBuilder& builder, std::span<const Item> items, Arrays after);
/// The same at the end of the block's body, given those after the block.
[[nodiscard]] Arrays live_after_step(TreeBuilder& builder, const Control& control, Arrays after);

/// Drops the statements whose values nothing needs. One that may fail stays, unless another would meet its faults.
void remove_dead(TreeBuilder& builder, Items& items, const Arrays& after);

}  // namespace ricci
