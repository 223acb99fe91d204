#include "raise/simplify.hpp"

#include "classify/algebra.hpp"
#include "ir/arithmetic.hpp"

namespace ricci {
namespace {

/// Python's `math` takes a float32 as a float64. If its result is rounded again at once, the wider function gains
/// nothing.
std::optional<ExprId> in_float32(Exprs& exprs, const Expr& rounding) {
  if (!rounding.as<Convert>() || rounding.as<Convert>()->to != DType::float32) return std::nullopt;
  const Expr& call = exprs[rounding.operands[0]];
  const Expr& operand = call.as<Apply>() && call.operands.size() == 1 ? exprs[call.operands[0]] : call;
  if (!operand.as<Convert>() || operand.type != DType::float64 || exprs[operand.operands[0]].type != DType::float32)
    return std::nullopt;
  return &operand == &call             ? operand.operands[0]
         : call.type == DType::float64 ? std::optional(exprs.apply(call.as<Apply>()->op, operand.operands[0]))
                                       : std::nullopt;
}

}  // namespace

std::optional<bool> decide(TreeBuilder& builder, ExprId condition) {
  const Expr& expr = builder.program[condition];
  const auto is_float = [](const Expr& part) { return part.as<HostScalar>() && is_inexact(part.type); };
  if (expr.uniform() && !builder.exprs.any_under(condition, is_float)) return to_bool(builder.sizes.value(condition));
  return expr.formula && !expr.uniform() ? builder.sizes.settle(expr) : std::nullopt;
}

ExprId simplified(TreeBuilder& builder, ExprId root) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  const auto simplify = [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = program[id];
    if (unwrapped(program, id)) {
      const auto is_negative = decide(builder, expr.operands[0]);
      return is_negative ? expr.operands[*is_negative ? 1 : 2] : id;
    }
    if (expr.is(Op::invert) && program[expr.operands[0]].is(Op::invert)) return builder.negation(expr.operands[0]);
    if (const auto narrow = builder.regroups && program.is_python ? in_float32(exprs, expr) : std::nullopt)
      return *narrow;
    // A sum starts from 0 by itself.
    const Expr* const total = expr.is(Op::add) ? &program[expr.operands[1]] : nullptr;
    if (total && total->as<Reduce>() && total->as<Reduce>()->continues &&
        expr.operands[0] == builder.number(0, expr.type)) {
      Reduce sum = *total->as<Reduce>();
      sum.continues = false;
      return Substitution(program).rebind(exprs.make(sum, total->type, total->operands, total->span));
    }
    return id;
  };
  return Rewrite(program, nullptr, simplify)(root);
}

void drop_needless_wraps(TreeBuilder& builder, Statement& statement) {
  Program& program = builder.program;
  if (!program.is_python) return;
  const Item item = statement;
  std::map<ExprId, bool> is_needed;
  for (const Touch& touch : touches_of(program, {&item, 1})) {
    for (const ExprId subscript : touch.subscripts) {
      if (!unwrapped(program, subscript)) continue;
      Prover prover(program, &builder.sizes);
      is_needed[subscript] =
          is_needed[subscript] ||
          prover.possible(prover.holds(program[subscript].operands[0], true) && reached(prover, touch.use));
    }
  }
  if (all_of(is_needed, [](const auto& entry) { return entry.second; })) return;
  // Only as a subscript, since the guards are those of the element.
  const auto plain = [&](ExprId original, ExprId made) {
    return is_needed.contains(original) && !is_needed[original] ? unwrapped(program, made).value_or(made) : made;
  };
  const std::vector<ExprId> target = statement.subscripts;
  changing_loads(program, [&](ExprId original, ExprId made) {
    const Expr& expr = program[made];
    std::vector<ExprId> subscripts = expr.operands;
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis)
      subscripts[axis] = plain(program[original].operands[axis], subscripts[axis]);
    return program.exprs.make(expr.node, expr.type, std::move(subscripts), expr.span);
  })(statement);
  for (std::size_t axis = 0; axis < target.size(); ++axis)
    statement.subscripts[axis] = plain(target[axis], statement.subscripts[axis]);
}

Rewrite finding_extremes(TreeBuilder& builder, const Arrays& arrays) {
  const auto find = [&builder, arrays](ExprId /*original*/, ExprId id) {
    Exprs& exprs = builder.exprs;
    const Expr& expr = exprs[id];
    const auto op = extreme_spelled_by(exprs, expr);
    if (!op || expr.type == DType::boolean) return id;
    const ExprId chosen = expr.operands[1];
    const ExprId kept = expr.operands[2];
    if (!is_inexact(expr.type)) return exprs.apply(*op, kept, chosen);
    const auto carries = [&](ExprId part) { return intersect(arrays_read(builder.program, part), arrays); };

    if (!carries(kept) || carries(chosen)) return id;
    // A NaN never compares as better, and one that is kept stays.
    const ExprId none = exprs.literal(neutral(*op, expr.type), expr.type);
    return exprs.apply(*op, kept, exprs.select(exprs.apply(Op::isnan, chosen), none, chosen));
  };
  return {builder.program, nullptr, find};
}

}  // namespace ricci
