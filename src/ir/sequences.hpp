#pragma once

#include <set>

#include "ir/program.hpp"

// A *read* of a sequence is a `Reduce` by `sort`, `argsort` or `filter`, at the position that is its last operand. It
// evaluates the position, and then all the items. Out of range it cannot fail, and gives some item of its type, or
// some value of its index: a `Require` or a branch around it has tested the position.

namespace ricci {

[[nodiscard]] inline bool is_read(const Expr& expr) {
  return expr.as<Reduce>() && is_sequence(expr.as<Reduce>()->reducer);
}
[[nodiscard]] inline bool is_search(const Expr& expr) {
  return expr.as<Reduce>() && expr.as<Reduce>()->reducer == Reducer::bisect;
}
[[nodiscard]] inline IndexId index_of(const Expr& reduction) { return reduction.as<Reduce>()->indices[0]; }

/// The indices from outside that a read's sequence depends on, in order of id.
[[nodiscard]] std::vector<IndexId> rows_of(const Program& program, const Expr& read);

/// `0 <= position < length`.
[[nodiscard]] ExprId is_position(Exprs& exprs, ExprId position, ExprId length);

/// A read of the same sequence, with an index of its own.
[[nodiscard]] ExprId read_at(Program& program, const Expr& read, Reducer reducer, ExprId position);

/// The numbers of the lengths from data that it uses, itself or as an array's extent.
[[nodiscard]] std::set<std::size_t> lengths_in(const Program& program, ExprId root);

}  // namespace ricci
