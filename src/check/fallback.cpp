// `a ?? b` becomes a branch on whether `a` has a value.

#include "check/expr_builder.hpp"
#include "ir/prover.hpp"

namespace ricci {

void ExprBuilder::begin_statement(std::multimap<ExprId, ExprId> bounded) {
  bounded_ = std::move(bounded);
  const auto test = [this](ArrayId array, std::size_t axis, ExprId subscript) {
    return in_bounds(subscript, program_.arrays[array].shape[axis]);
  };
  presence_ = std::make_unique<Presence>(program_, test, false);
}

ExprId ExprBuilder::fallback(TermId id) {
  const Term& term = resolved_[id];
  const ExprId value = as(term.operands[0], types_[id].dtype);
  const ExprId otherwise = as(term.operands[1], types_[id].dtype);
  const ExprId present = presence_->of(value);
  if (exprs_.is_true(present)) {
    const std::string shown = text(term.operands[0]);
    if (resolved_[term.operands[0]].as<term::BodyCall>()) {
      refuse(ErrorKind::value, "?? does not reach into a function that has a body", {resolved_[term.operands[0]].span},
             "put it beside the read, inside the function");
    }
    if (!syntax_.is_strict) return value;
    refuse(ErrorKind::value, concat(shown, " always has a value, so ?? does nothing"),
           {resolved_[term.operands[0]].span},
           concat("?? replaces a read that is out of bounds, not a NaN; for that, write (", text(term.operands[1]),
                  " if isnan(", shown, ") else ", shown, ")"));
  }
  const ExprId result = exprs_.select(present, value, otherwise);
  presence_->know(present, program_.always);
  const ExprId has_other = presence_->of(otherwise);
  if (result != otherwise)
    presence_->know(result, exprs_.is_true(has_other) ? has_other : exprs_.either(present, has_other));
  return result;
}

ExprId ExprBuilder::in_bounds(ExprId subscript, ExprId extent) {
  const auto unless_known = [&](ExprId test) {
    constexpr int most_facts = 8;
    Prover prover(program_);
    Claim claim = prover.holds(test, false);
    auto [fact, end] = bounded_.equal_range(extent);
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
