#include "rewrite/chains/scores.hpp"

#include "graph/contraction_axes.hpp"

namespace ricci::chains {
namespace {

bool may_be_depth(const PlanBuilder& builder, IndexId index) {
  return counts_up(builder, index) && builder.count(index) >= builder.tuning.chain_depth &&
         builder.count(index) <= builder.tuning.chain_width;
}

/// The largest parts that change with the depth, and not with one of the two indices.
bool find_sides(const Program& program, ExprId id, IndexId depth, std::array<IndexId, 2> own,
                std::array<std::vector<ExprId>, 2>& sides) {
  const Expr& expr = program[id];
  if (expr.uniform()) return true;
  if (!contains(expr.free, depth) || sides[0].size() + sides[1].size() > budget::factors) return false;
  if (!contains(expr.free, own[0]) || !contains(expr.free, own[1]))
    return sides[contains(expr.free, own[1]) ? 1 : 0].push_back(id), true;
  return expr.as<Apply>() &&
         all_of(expr.operands, [&](ExprId part) { return find_sides(program, part, depth, own, sides); });
}

}  // namespace

bool counts_up(const PlanBuilder& builder, IndexId index) {
  return builder.program.is_fixed(index) && !builder.program.indices[index].steps_block &&
         builder.request.sizes.steps(index).step == 1;
}

std::optional<Sides> sides_of(PlanBuilder& builder, ExprId reduction, IndexId row, IndexId column) {
  Program& program = builder.program;
  const Expr& sum = program[reduction];
  const Reduce& reduce = *sum.as<Reduce>();
  const IndexId depth = reduce.indices[0];
  std::array<std::vector<ExprId>, 2> parts;
  if (reduce.reducer != Reducer::sum || reduce.indices.size() > 1 || kind_of(sum.type) != Kind::real ||
      !program.exprs.is_true(sum.operands[1]) || !may_be_depth(builder, depth) ||
      !find_sides(program, sum.operands[0], depth, {row, column}, parts) || parts[0].empty() || parts[1].empty())
    return std::nullopt;
  const auto is_paired = [&](const Expr& expr) { return contains(expr.free, row) && contains(expr.free, column); };
  const Factors factors = factors_by(builder, sum.operands[0], depth, is_paired);
  Sides sides{parts[0][0], parts[1][0], sum.operands[0]};
  if (factors.without.empty() && factors.divisors.empty() &&
      !any_of(factors.with, [&](ExprId id) { return is_paired(program[id]); })) {
    sides.left = product_of(program.exprs, parts[0]);
    sides.right = product_of(program.exprs, parts[1]);
    sides.item = factors.with[0] == parts[0][0] ? program.exprs.apply(Op::multiply, sides.left, sides.right)
                                                : program.exprs.apply(Op::multiply, sides.right, sides.left);
  } else if (any_of(parts, [](const auto& own) { return std::ranges::count(own, own[0]) < std::ssize(own); })) {
    return std::nullopt;
  }
  return contains(program[sides.left].free, row) ? std::optional(sides) : std::nullopt;
}

ExprId Factors::rest(Exprs& exprs) const {
  ExprId quotient = product_of(exprs, without);
  for (std::size_t k = divisors.size(); k-- > 0;) quotient = exprs.apply(Op::divide, quotient, divisors[k]);
  return quotient;
}

Factors factors_by(PlanBuilder& builder, ExprId item, IndexId index, const std::function<bool(const Expr&)>& splits) {
  const Program& program = builder.program;
  const auto has_it = [&](ExprId id) { return contains(program[id].free, index); };
  Factors factors;
  for (std::vector pending = {item}; !pending.empty();) {
    const ExprId id = pending.back();
    const Expr& expr = program[id];
    const auto& operands = expr.operands;
    const auto number = [&](double value) { return builder.terms.number(value, expr.type); };
    const bool may_split = splits(expr) && pending.size() + factors.with.size() < budget::factors;
    pending.pop_back();
    if (!has_it(id)) {
      factors.without.push_back(id);
    } else if (may_split && expr.is(Op::multiply)) {
      pending.insert(pending.end(), operands.rbegin(), operands.rend());
    } else if (may_split && expr.is(Op::negate)) {
      pending.insert(pending.end(), {number(-1), operands[0]});
    } else if (may_split && expr.is(Op::divide) && !has_it(operands[1])) {
      factors.divisors.push_back(operands[1]);
      pending.push_back(operands[0]);
    } else if (may_split && expr.as<Select>() && !has_it(operands[0]) && operands[2] == number(0)) {
      factors.conditions.push_back(operands[0]);
      pending.push_back(operands[1]);
    } else {
      factors.with.push_back(id);
    }
  }
  return factors;
}

std::optional<Factors> factored_sum(PlanBuilder& builder, IndexId depth, ExprId item, ExprId filter) {
  Program& program = builder.program;
  if (!may_be_depth(builder, depth) || contains(program[filter].free, depth) ||
      kind_of(program[item].type) != Kind::real)
    return std::nullopt;
  Factors factors = factors_by(builder, item, depth, [](const Expr& /*expr*/) { return true; });
  if (!program.exprs.is_true(filter)) factors.conditions.insert(factors.conditions.begin(), filter);
  if (factors.with.size() < 2 || (factors.without.empty() && factors.divisors.empty() && factors.conditions.empty()))
    return std::nullopt;
  factors.with = {reduce_over(program, Reducer::sum, {depth}, product_of(program.exprs, factors.with), program.always)};
  factors.without.insert(factors.without.begin(), factors.with[0]);
  return factors;
}

}  // namespace ricci::chains
