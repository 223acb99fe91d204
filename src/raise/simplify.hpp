#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// The truth of a condition, if the sizes decide it. Float host scalars do not, as a plan would then follow their
/// values.
[[nodiscard]] std::optional<bool> decide(TreeBuilder& builder, ExprId condition);

/// The same value, without what substitution has made needless.
[[nodiscard]] ExprId simplified(TreeBuilder& builder, ExprId root);

/// Where a Python function's subscript cannot be negative, it does not count from the end.
void drop_needless_wraps(TreeBuilder& builder, Statement& statement);

/// `b if b > a else a` as a `max`, which folds and scans know, where `a` reads one of the arrays and `b` does not.
[[nodiscard]] Rewrite finding_extremes(TreeBuilder& builder, const Arrays& arrays);

}  // namespace ricci
