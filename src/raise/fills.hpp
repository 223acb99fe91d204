#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// A statement that fills a new array is left only the parts that later ones may not overwrite in time.
[[nodiscard]] Items trim_fills(TreeBuilder& builder, Items items);

}  // namespace ricci
