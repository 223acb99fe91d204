#pragma once

#include <set>

#include "check/bind.hpp"
#include "classify/classify.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

/// Moves the value of each map or reduction whose result nothing else can see into the later statements that read it,
/// where that is cheaper than storing it. Returns the positions of those statements, which need no longer run.
[[nodiscard]] std::set<std::size_t> inline_maps(Forms& forms, Sizes& sizes, const Binding& binding,
                                                const Tuning& tuning);

}  // namespace ricci
