#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// Unroll and jam. A short step that decides whether there is another keeps a CPU waiting for each result. So where
/// independent steps each have such a loop, a few of them share one, which ends when all of theirs have.
void jam(TreeBuilder& builder, Control& loop);

}  // namespace ricci
