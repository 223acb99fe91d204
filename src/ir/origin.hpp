#pragma once

#include <vector>

#include "ir/expr.hpp"

// A program's text may count from 1, but its IR always counts from 0: each index holds its value less the origin. The
// checker adds the origin where an index is a value and takes it from subscripts and bounds, so the two mostly cancel.

namespace ricci {

/// An int64, as a number plus multiples of other expressions. All of it wraps.
struct Addends {
  struct Part {
    ExprId expr;
    std::int64_t factor;
    bool operator==(const Part&) const = default;
  };
  std::vector<Part> parts;  ///< in the order of their evaluation
  std::int64_t number = 0;
};

[[nodiscard]] Addends addends_of(const Exprs& exprs, ExprId integer);

/// `integer + by`, with the numbers that it adds gathered into one. If `by` is 0, it is left as it is.
[[nodiscard]] ExprId shifted(Exprs& exprs, ExprId integer, std::int64_t by);

/// Spells a comparison of an index's value with a number, or with another's, as one of the indices themselves.
void compare_indices(Exprs& exprs, ExprId& a, ExprId& b, std::int64_t origin);

}  // namespace ricci
