#pragma once

#include "ir/program.hpp"

namespace ricci {

// Quick tests of what an expression or a statement holds.

/// Whether it calls the user's C++, which must not see what a branch would have kept from it.
[[nodiscard]] inline bool has_foreign(const Exprs& exprs, ExprId root) {
  return exprs.any_under(root, [](const Expr& expr) { return expr.as<Foreign>() != nullptr; });
}

/// Whether it has neither that nor a reduction, and so is cheap and harmless to evaluate again.
[[nodiscard]] inline bool is_straight_line(const Exprs& exprs, ExprId root) {
  return !exprs.any_under(root, [](const Expr& expr) { return expr.as<Reduce>() || expr.as<Foreign>(); });
}

[[nodiscard]] inline bool is_under(const Exprs& exprs, ExprId part, ExprId root) {
  return exprs.any_under(root, [&](const Expr& expr) { return &expr == &exprs[part]; });
}

/// Whether `test` holds for anything that the statement evaluates.
[[nodiscard]] inline bool any_in(const Program& program, const Statement& statement,
                                 const std::function<bool(const Expr&)>& test) {
  return any_of(parts_of(program, statement), [&](ExprId part) { return program.exprs.any_under(part, test); });
}

/// Whether it is a reduction with a range that is not fixed.
[[nodiscard]] inline bool has_varying_range(const Program& program, const Expr& expr) {
  return expr.as<Reduce>() && !program.are_fixed(expr.as<Reduce>()->indices);
}

/// Whether a reduction's value depends on how its items are grouped.
[[nodiscard]] inline bool rounds_as_grouped(const Expr& reduction) {
  return is_inexact(reduction.type) && !needs_items(reduction.as<Reduce>()->reducer);
}

}  // namespace ricci
