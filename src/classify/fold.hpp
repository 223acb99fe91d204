#pragma once

#include <optional>
#include <vector>

#include "ir/program.hpp"

namespace ricci {

/// An update `op(old, item)`, whose result does not depend on the order of the items but for rounding.
struct Fold {
  Op op;
  ExprId item;  ///< evaluates all that the update does, but for the old value
};

/// The fold that `value` spells, if any. `old` are the loads of the element that it replaces, of which there are some.
[[nodiscard]] std::optional<Fold> find_fold(Exprs& exprs, ExprId value, const std::vector<ExprId>& old);

}  // namespace ricci
