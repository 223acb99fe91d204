#pragma once

#include <set>

#include "ir/program.hpp"

namespace ricci {

/// Detaches each maximum or minimum that the program's outputs do not depend on, as that which keeps a softmax in
/// range: all that flows back to it would add up to 0. Adds to `consulted` the host scalars for whose values this
/// holds.
[[nodiscard]] Program detach_cancelled(Program program, std::span<const Argument> arguments,
                                       std::set<std::size_t>& consulted);

}  // namespace ricci
