#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// For a loop with a fixed range, whose `break` does not depend on what it writes: finds the step that breaks by a
/// reduction, and takes the steps up to that one in a loop with no condition, which `raise_loop` gets.
[[nodiscard]] std::optional<Items> as_search(TreeBuilder& builder, Control loop, const Arrays& live,
                                             const std::function<Items(Control, const Arrays& live)>& raise_loop);

}  // namespace ricci
