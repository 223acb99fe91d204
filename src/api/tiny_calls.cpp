#include "api/tiny_calls.hpp"

#include <limits>

namespace ricci {
namespace {

/// On reals, IEEE 754 leaves these one result.
bool is_exact(Op op) {
  constexpr std::array exact = {Op::negate, Op::add,  Op::subtract, Op::multiply, Op::divide, Op::sqrt,
                                Op::min,    Op::max,  Op::fmin,     Op::fmax,     Op::abs,    Op::sign,
                                Op::floor,  Op::ceil, Op::trunc,    Op::round};
  return contains(exact, op);
}

bool keeps_order(const Command& command) {
  const auto* const launch = std::get_if<Launch>(&command);
  if (!launch) return !std::holds_alternative<Multiply>(command);
  const Routine& routine = launch->routine;
  return routine.as<skeletons::Map>() || routine.as<skeletons::Loop>() || routine.as<skeletons::SerialRows>() ||
         routine.as<skeletons::Check>();
}

}  // namespace

bool is_tiny(const Request& request) {
  if (request.tuning.interpreted_work == 0) return false;
  const Program& program = request.forms.program;
  // A size that has been looked at decides a plan, which these must not.
  Sizes sizes(program, request.arguments);
  const auto steps = [&](IndexId index) {
    return program.is_fixed(index) ? static_cast<double>(sizes.steps(index).count) + 1
                                   : std::numeric_limits<double>::infinity();
  };
  Table<ExprId, double> work;
  for (std::size_t k = 0; k < program.exprs.size(); ++k) {
    const auto id = static_cast<ExprId>(k);
    double own = 1;
    for (const ExprId operand : program[id].operands) own += work[operand];
    if (const auto* const reduce = program[id].as<Reduce>()) {
      for (const IndexId index : reduce->indices) own *= steps(index);
    }
    work.add(own);
  }
  double total = 0;
  for (const Statement& statement : program.statements) {
    double own = 0;
    for (const ExprId part : parts_of(program, statement)) own += work[part];
    for (const Loop& loop : statement.loops) own *= steps(loop.index);
    for (const std::size_t block : blocks_around(program, statement)) own *= steps(program.blocks[block].index);
    // The interpreter works on a copy of each target.
    total += own + 2 * static_cast<double>(saturating_product(request.binding.shapes[statement.array]));
  }
  return total <= static_cast<double>(request.tuning.interpreted_work);
}

bool interprets_to_same_bits(const Request& request, const Plan& plan) {
  const Program& program = request.forms.program;
  // A call that fails leaves its `out` partly written.
  if (!plan.sites.empty() && request.arguments.size() > program.arguments.size()) return false;
  bool rounds = false;
  for (std::size_t k = 0; k < program.exprs.size(); ++k) {
    const Expr& expr = program[static_cast<ExprId>(k)];
    if (kind_of(expr.type) == Kind::complex || expr.as<Foreign>()) return false;
    if (kind_of(expr.type) != Kind::real) continue;
    const auto* const apply = expr.as<Apply>();
    const auto* const reduce = expr.as<Reduce>();
    if ((apply && !is_exact(apply->op)) || (reduce && is_fold(reduce->reducer))) return false;
    rounds = rounds || apply;
  }
  const auto scatters = [](const Form& form) { return std::holds_alternative<Scatter>(form.kind); };
  return !rounds || (all_of(plan.commands, keeps_order) && !any_of(request.forms.forms, scatters));
}

}  // namespace ricci
