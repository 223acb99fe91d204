#pragma once

#include "ir/substitute.hpp"

namespace ricci {

/// The iteration in which a statement that fills its target writes an element.
[[nodiscard]] inline Values iteration_at(const Exprs& exprs, const Statement& fill,
                                         const std::vector<ExprId>& element) {
  Values values;
  for (std::size_t axis = 0; axis < element.size(); ++axis)
    values[exprs[fill.subscripts[axis]].free[0]] = element[axis];
  return values;
}

}  // namespace ricci
