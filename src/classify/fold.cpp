#include "classify/fold.hpp"

#include <map>

#include "ir/arithmetic.hpp"

namespace ricci {
namespace {

class FoldFinder {
 public:
  FoldFinder(Exprs& exprs, const std::vector<ExprId>& old, Op op) : exprs_(exprs), old_(old), op_(op) {}

  /// None unless `id` is the old value, once, folded with the result.
  std::optional<ExprId> item_of(ExprId id) {
    if (contains(old_, id)) return nothing(exprs_[id].type);
    if (!items_.contains(id)) items_[id] = has_old(id) ? find_item(exprs_[id]) : std::nullopt;
    return items_[id];
  }

 private:
  ExprId nothing(DType type) { return exprs_.literal(neutral(op_, type), type); }

  bool has_old(ExprId id) {
    if (!has_old_.contains(id))
      has_old_[id] =
          contains(old_, id) || any_of(exprs_[id].operands, [&](ExprId operand) { return has_old(operand); });
    return has_old_[id];
  }

  std::optional<ExprId> find_item(const Expr& expr) {
    const auto& operands = expr.operands;
    if (expr.as<Sequence>()) return sequence(expr);
    if (expr.as<Convert>()) return conversion(expr);
    if (expr.as<Select>()) {
      const auto a = item_of(operands[1]);
      const auto b = item_of(operands[2]);
      return a && b && !has_old(operands[0]) ? std::optional(exprs_.select(operands[0], *a, *b)) : std::nullopt;
    }
    const bool subtracts = op_ == Op::add && expr.is(Op::subtract) && has_old(operands[0]);
    if ((!subtracts && !expr.is(op_)) || has_old(operands[0]) == has_old(operands[1])) return std::nullopt;
    const bool old_first = has_old(operands[0]);
    const auto earlier = item_of(operands[old_first ? 0 : 1]);
    if (!earlier) return std::nullopt;
    const ExprId item = subtracts ? exprs_.apply(Op::negate, operands[1]) : operands[old_first ? 1 : 0];
    return *earlier == nothing(expr.type) ? item : exprs_.apply(op_, *earlier, item);
  }

  /// Integers wrap at the element's width, which an order does not survive.
  std::optional<ExprId> conversion(const Expr& expr) {
    const DType to = expr.as<Convert>()->to;
    const DType element = exprs_[old_[0]].type;
    const bool orders = op_ == Op::min || op_ == Op::max || op_ == Op::fmin || op_ == Op::fmax;
    const bool keeps = is_integer(element) ? bytes_of(to) >= bytes_of(element) && !orders : !is_half(to);
    const auto item = kind_of(to) == kind_of(element) && keeps ? item_of(expr.operands[0]) : std::nullopt;
    if (!item) return std::nullopt;
    return *item == nothing(exprs_[*item].type) ? nothing(expr.type) : exprs_.convert(*item, to);
  }

  std::optional<ExprId> sequence(const Expr& expr) {
    std::vector<ExprId> parts;
    for (const ExprId& operand : expr.operands) {
      const auto part = has_old(operand) || &operand == &expr.operands.back() ? item_of(operand) : operand;
      if (!part) return std::nullopt;
      parts.push_back(*part);
    }
    return exprs_.make(Sequence{}, expr.type, std::move(parts));
  }

  Exprs& exprs_;
  const std::vector<ExprId>& old_;
  Op op_;
  std::map<ExprId, bool> has_old_;
  std::map<ExprId, std::optional<ExprId>> items_;
};

}  // namespace

std::optional<Fold> find_fold(Exprs& exprs, ExprId value, const std::vector<ExprId>& old) {
  const DType type = exprs[value].type;
  for (const Op op :
       {Op::add, Op::multiply, Op::min, Op::max, Op::fmin, Op::fmax, Op::bit_and, Op::bit_or, Op::bit_xor}) {
    const bool applies = facts_of(op).rule == Rule::bitwise    ? !is_inexact(type)
                         : op == Op::add || op == Op::multiply ? type != DType::boolean
                                                               : kind_of(type) != Kind::complex;
    const auto item = applies ? FoldFinder(exprs, old, op).item_of(value) : std::nullopt;
    if (!item) continue;
    return Fold{is_inexact(type) ? op : op == Op::fmin ? Op::min : op == Op::fmax ? Op::max : op, *item};
  }
  return std::nullopt;
}

}  // namespace ricci
