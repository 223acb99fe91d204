#include "ir/presence.hpp"

namespace ricci {

ExprId count_items(Program& program, Reducer reducer, const std::vector<IndexId>& indices, ExprId filter) {
  Exprs& exprs = program.exprs;
  const bool any = reducer == Reducer::any;
  const ExprId one = any ? program.always : exprs.integer(1);
  ExprId result = one;
  for (const IndexId index : indices) {
    const ExprId count = exprs.count(program.indices[index].range);
    if (!exprs.is_true(filter) || any_of(exprs[count].free, [&](IndexId other) { return contains(indices, other); }))
      return reduce_over(program, reducer, indices, one, filter);
    result = any ? exprs.both(result, exprs.apply(Op::less, exprs.integer(0), count))
                 : exprs.apply(Op::multiply, result, count);
  }
  return result;
}

ExprId Presence::of(ExprId id) {
  const Expr& expr = exprs_[id];
  ExprId result = program_.always;
  if (expr.formula) return result;
  if (const auto known = known_.find(id); known != known_.end()) return known->second;

  const auto& operands = expr.operands;
  if (const auto* reduce = expr.as<Reduce>()) {
    result = of_items(expr, 0);
    if (needs_items(reduce->reducer))
      result = exprs_.both(result, count_items(program_, Reducer::any, reduce->indices, operands[1]));
  } else if (expr.as<Select>()) {
    const ExprId chosen = of(operands[1]);
    const ExprId other = of(operands[2]);
    result = exprs_.both(of(operands[0]), chosen == other ? chosen : exprs_.select(operands[0], chosen, other));
  } else {
    for (const ExprId operand : operands) {
      if (const ExprId present = of(operand); present != result) result = exprs_.both(result, present);
    }
  }
  for (std::size_t axis = 0; expr.as<Load>() && axis < operands.size(); ++axis)
    result = exprs_.both(result, in_bounds_(expr.as<Load>()->array, axis, operands[axis]));
  if (expr.as<Require>() && counts_requirements_) result = exprs_.both(result, operands[0]);
  return known_[id] = result;
}

ExprId Presence::of_items(const Expr& reduction, std::size_t depth) {
  const std::vector<IndexId>& indices = reduction.as<Reduce>()->indices;
  const ExprId yes = program_.always;
  if (depth == indices.size()) {
    const ExprId filter = reduction.operands[1];
    const ExprId body = of(reduction.operands[0]);
    return exprs_.both(of(filter), body == yes ? yes : exprs_.select(filter, body, yes));
  }
  const ExprId each = of_items(reduction, depth + 1);
  const Range range = range_of(reduction, depth);
  return exprs_.both(exprs_.both(of(range.start), of(range.stop)),
                     each == yes ? yes : reduce_over(program_, Reducer::all, {indices[depth]}, each, yes));
}

}  // namespace ricci
