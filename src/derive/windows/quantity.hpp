#pragma once

#include "ir/expr.hpp"

namespace ricci::windows {

/// An expression with operators, for passes that write long formulas. A number beside it takes its type.
class Quantity {
 public:
  Quantity(Exprs& exprs, ExprId id) : exprs_(&exprs), id_(id) {}

  operator ExprId() const { return id_; }
  [[nodiscard]] DType type() const { return (*exprs_)[id_].type; }
  [[nodiscard]] Quantity like(const Scalar& value) const { return {*exprs_, exprs_->literal(value, type())}; }
  [[nodiscard]] Quantity as(DType to) const { return {*exprs_, exprs_->convert(id_, to)}; }
  [[nodiscard]] Quantity apply(Op op) const { return {*exprs_, exprs_->apply(op, id_)}; }
  [[nodiscard]] Quantity apply(Op op, ExprId other) const { return {*exprs_, exprs_->apply(op, id_, other)}; }
  /// `a if this else b`.
  [[nodiscard]] Quantity choose(ExprId a, ExprId b) const { return {*exprs_, exprs_->select(id_, a, b)}; }
  [[nodiscard]] Quantity equals(ExprId other) const { return apply(Op::equal, other); }
  [[nodiscard]] Quantity is_positive() const { return like(false) < id_; }

  Quantity operator+(ExprId other) const { return apply(Op::add, other); }
  Quantity operator-(ExprId other) const { return apply(Op::subtract, other); }
  Quantity operator*(ExprId other) const { return apply(Op::multiply, other); }
  Quantity operator/(ExprId other) const { return apply(Op::divide, other); }
  Quantity operator<(ExprId other) const { return apply(Op::less, other); }
  Quantity operator<=(ExprId other) const { return apply(Op::less_equal, other); }
  Quantity operator+(std::int64_t other) const { return *this + like(other); }
  Quantity operator-(std::int64_t other) const { return *this + -other; }
  Quantity operator!() const { return apply(Op::invert); }
  /// Of booleans, with no branch.
  Quantity operator&(ExprId other) const { return logic(Op::bit_and, true, other); }
  Quantity operator|(ExprId other) const { return logic(Op::bit_or, false, other); }

 private:
  [[nodiscard]] Quantity logic(Op op, bool neutral, ExprId other) const {
    const ExprId same = exprs_->boolean(neutral);
    const ExprId settled = exprs_->boolean(!neutral);
    if (id_ == same || other == settled) return {*exprs_, other};
    return other == same || id_ == settled ? *this : apply(op, other);
  }

  Exprs* exprs_;
  ExprId id_;
};

}  // namespace ricci::windows
