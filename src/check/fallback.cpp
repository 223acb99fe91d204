// `a ?? b` becomes a branch on whether `a` has a value.

#include "check/builder.hpp"
#include "ir/prover.hpp"

namespace ricci {

ExprId Builder::fallback(TermId id) {
  const Term& term = resolved_[id];
  const ExprId value = as(term.operands[0], types_[id].dtype);
  const ExprId otherwise = as(term.operands[1], types_[id].dtype);
  const ExprId present = has_value(value);
  if (exprs_.is_true(present)) {
    const std::string shown = text(term.operands[0]);
    refuse(ErrorKind::value, concat(shown, " always has a value, so ?? does nothing"),
           {resolved_[term.operands[0]].span},
           concat("?? replaces a read that is out of bounds, not a NaN; for that, write (", text(term.operands[1]),
                  " if isnan(", shown, ") else ", shown, ")"));
  }
  const ExprId result = exprs_.select(present, value, otherwise);
  has_value_[present] = exprs_.boolean(true);
  const ExprId has_other = has_value(otherwise);
  has_value_.emplace(result, exprs_.is_true(has_other) ? has_other : exprs_.either(present, has_other));
  return result;
}

ExprId Builder::has_value(ExprId id) {
  const Expr& expr = exprs_[id];
  ExprId result = exprs_.boolean(true);
  if (expr.formula) return result;
  if (const auto known = has_value_.find(id); known != has_value_.end()) return known->second;

  const auto& operands = expr.operands;
  if (expr.as<Reduce>()) {
    result = reduction_has_value(expr);
  } else if (expr.as<Select>()) {
    const ExprId chosen = has_value(operands[1]);
    const ExprId other = has_value(operands[2]);
    result = exprs_.both(has_value(operands[0]), chosen == other ? chosen : exprs_.select(operands[0], chosen, other));
  } else {
    for (const ExprId operand : operands) {
      if (const ExprId present = has_value(operand); present != result) result = exprs_.both(result, present);
    }
  }
  if (const auto* load = expr.as<Load>()) {
    for (std::size_t axis = 0; axis < operands.size(); ++axis) {
      result = exprs_.both(result, in_bounds(operands[axis], program_.arrays[load->array].shape[axis]));
    }
  }
  return has_value_[id] = result;
}

ExprId Builder::reduction_has_value(const Expr& expr) {
  const Reduce& reduce = *expr.as<Reduce>();
  const ExprId yes = exprs_.boolean(true);
  const ExprId filter = expr.operands[1];
  const ExprId body = has_value(expr.operands[0]);
  ExprId result = exprs_.both(has_value(filter), body == yes ? yes : exprs_.select(filter, body, yes));
  for (std::size_t k = reduce.indices.size(); k-- > 0;) {
    if (result != yes) result = make_reduce(program_, Reducer::all, {reduce.indices[k]}, result, yes);
    result = exprs_.both(exprs_.both(has_value(range_of(expr, k).start), has_value(range_of(expr, k).stop)), result);
  }
  return needs_items(reduce.reducer) ? exprs_.both(result, count_items(Reducer::any, reduce.indices, filter)) : result;
}

ExprId Builder::in_bounds(ExprId subscript, ExprId extent) {
  const auto unless_known = [&](ExprId test) {
    constexpr int most_facts = 8;
    Prover prover(program_);
    Claim claim = prover.holds(test, false);
    auto [fact, end] = bounded.equal_range(extent);
    for (int k = 0; k < most_facts && fact != end; ++k, ++fact) {
      const Linear known = prover.value(fact->second);
      claim = std::move(claim) && at_most({}, known) && below(known, prover.value(extent));
    }
    return exprs_[subscript].formula && !prover.possible(claim) ? exprs_.boolean(true) : test;
  };
  const ExprId not_before = unless_known(exprs_.apply(Op::less_equal, exprs_.integer(0), subscript));
  return exprs_.both(not_before, unless_known(exprs_.apply(Op::less, subscript, extent)));
}

}  // namespace ricci
