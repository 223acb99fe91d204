#include "ir/presence.hpp"

#include "ir/sequences.hpp"

namespace ricci {

ExprId count_items(Program& program, Reducer reducer, const std::vector<IndexId>& indices, ExprId filter) {
  Exprs& exprs = program.exprs;
  const bool any = reducer == Reducer::any;
  const ExprId one = any ? program.always : exprs.integer(1);
  ExprId result = one;
  for (const IndexId index : indices) {
    const ExprId count = exprs.count(program.indices[index].range);
    if (!exprs.is_true(filter) || depends_on(exprs[count], indices))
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
  if (is_search(expr)) {
    result = of_search(expr);
  } else if (const auto* reduce = expr.as<Reduce>()) {
    result = of_items(expr, 0);
    if (is_sequence(reduce->reducer)) {
      const ExprId length = count_items(program_, Reducer::sum, reduce->indices, operands[1]);
      result = exprs_.both(exprs_.both(of(operands.back()), result), is_position(exprs_, operands.back(), length));
    }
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

/// Two searches that go different ways at an item with no value end in one place only if they meet no such item.
ExprId Presence::of_search(const Expr& search) {
  const Range range = range_of(search, 0);
  const ExprId has_bounds = exprs_.both(of(range.start), of(range.stop));
  const ExprId has_item = of(search.operands[0]);
  if (exprs_.is_true(has_item)) return has_bounds;
  const auto end_with = [&](bool otherwise) {
    const ExprId holds = exprs_.select(has_item, search.operands[0], exprs_.boolean(otherwise));
    return reduce_over(program_, Reducer::bisect, search.as<Reduce>()->indices, holds, program_.always);
  };
  return exprs_.both(has_bounds, exprs_.apply(Op::equal, end_with(false), end_with(true)));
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
