#pragma once

#include "rewrite/chains/row_fold.hpp"

// Ways to give a fold a column whose range is fixed, and the same for each row. What it gains is filtered out.

namespace ricci::chains {

/// For a range that varies, as `range(i + 1)` does. Returns false if it has no bounds.
[[nodiscard]] bool fix_range(PlanBuilder& builder, RowFold& fold);

/// For a column that is a lag: it becomes the sum or difference, with another index, that `subscript` is.
[[nodiscard]] bool unshear(PlanBuilder& builder, RowFold& fold, ExprId subscript);

/// Without the indices that cancel in its integers.
[[nodiscard]] ExprId without_cancelled(PlanBuilder& builder, ExprId root);

}  // namespace ricci::chains
