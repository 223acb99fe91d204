#pragma once

#include <set>

#include "check/bind.hpp"
#include "classify/classify.hpp"

namespace ricci {

/// Moves the value of each map whose result nothing else can see into the later statements that read it, where that
/// repeats no work. Returns the positions of the maps, which need no longer run.
[[nodiscard]] std::set<std::size_t> inline_maps(Forms& forms, const Binding& binding);

}  // namespace ricci
