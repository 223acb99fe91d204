#include "schedule/contraction/chain_arithmetic.hpp"

#include <cmath>

namespace ricci {

// Brisebarre, Muller and Raina, "Accelerating Correctly Rounded Floating-Point Division When the Divisor Is Known in
// Advance" (2004).
ExprId without_division(PlanBuilder& builder, ExprId id) {
  Exprs& exprs = builder.program.exprs;
  if (!exprs[id].is(Op::divide) || exprs[id].type != DType::float32) return id;
  const ExprId dividend = exprs[id].operands[0];
  const ExprId divisor = exprs[id].operands[1];
  if (!exprs[divisor].uniform() ||
      exprs.any_under(divisor, [](const Expr& expr) { return expr.as<HostScalar>() != nullptr; }))
    return id;
  int exponent = 0;
  const double fraction =
      std::frexp(std::get<double>(convert(builder.request.sizes.value(divisor), DType::float64)), &exponent);
  if (!std::isnormal(fraction) || std::abs(exponent) > 20) return id;

  const ExprId reciprocal = exprs.apply(Op::divide, builder.terms.number(1, DType::float32), divisor);
  const ExprId guess = exprs.apply(Op::multiply, dividend, reciprocal);
  if (std::abs(fraction) == 0.5) return guess;
  const auto fused = [&](ExprId a, ExprId b, ExprId c) {
    return exprs.apply(Op::add, exprs.make(Apply{Op::multiply, Rounding::fused}, DType::float32, {a, b}), c);
  };
  const ExprId rest = fused(guess, exprs.apply(Op::negate, divisor), dividend);
  return exprs.select(exprs.apply(Op::isfinite, guess), fused(rest, reciprocal, guess), guess);
}

bool may_be_rough(const PlanBuilder& builder, const Chain& chain) {
  const Program& program = builder.program;
  const auto is_of_halves = [&](const Chain::Score& score) {
    return is_half(type_of(builder, chain.matrices[score.left])) && is_product(program, chain, score);
  };
  std::vector<ExprId> pending;
  std::vector<ExprId> exact;
  for (const Chain::Sum& sum : chain.sums) pending.push_back(sum.weight), exact.push_back(sum.filter);
  if (chain.peak) exact.push_back(chain.peak->item);
  for (std::set<ExprId> seen; !pending.empty();) {
    const Expr& expr = program[pending.back()];
    const bool is_new = seen.insert(pending.back()).second;
    pending.pop_back();
    const bool is_linear = any_of(std::array{Op::add, Op::subtract, Op::negate, Op::multiply, Op::divide},
                                  [&](Op op) { return expr.is(op); });
    for (std::size_t k = 0; is_new && k < expr.operands.size(); ++k)
      (is_linear || (expr.as<Select>() && k > 0) ? pending : exact).push_back(expr.operands[k]);
  }
  return builder.is_gpu() && all_of(chain.scores, is_of_halves) && !any_of(exact, [&](ExprId id) {
           return program.exprs.any_under(id,
                                          [&](const Expr& expr) { return expr.is(Op::exp) && chain.is_paired(expr); });
         });
}

}  // namespace ricci
