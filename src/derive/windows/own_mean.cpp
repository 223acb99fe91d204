#include "derive/windows/own_mean.hpp"

#include "derive/repeats.hpp"
#include "derive/windows/fixed_width.hpp"

namespace ricci::windows {
namespace {

/// The value that a statement has stored in the element, if that statement fills its array.
std::optional<ExprId> definition_of(ProgramBuilder& builder, const Expr& load) {
  const Program& program = builder.program;
  const auto found = std::ranges::find(program.statements, load.as<Load>()->version, &Statement::result);
  if (found == program.statements.end() || found->array != load.as<Load>()->array) return std::nullopt;
  if (!program.exprs.is_true(found->filter) || is_half(program.arrays[found->array].type) ||
      reads(program, *found, found->array) || found->loops.size() != found->subscripts.size())
    return std::nullopt;
  Values values;
  for (std::size_t axis = 0; axis < load.operands.size(); ++axis) {
    const auto* const value = program[found->subscripts[axis]].as<IndexValue>();
    if (!value || !contains(indices_of(found->loops), value->index) || !program.is_fixed(value->index) ||
        builder.sizes.steps(value->index).count != builder.sizes.extent(found->array, axis) ||
        !values.emplace(value->index, load.operands[axis]).second)
      return std::nullopt;
  }
  return substitute(builder.program, found->value, values);
}

ExprId behind_names(ProgramBuilder& builder, ExprId id) {
  const Expr& expr = builder.exprs[id];
  if (expr.as<Sequence>()) return behind_names(builder, expr.operands.back());
  const auto definition = expr.as<Load>() ? definition_of(builder, expr) : std::nullopt;
  return definition ? behind_names(builder, *definition) : id;
}

bool are_alike(ProgramBuilder& builder, ExprId one, ExprId other) {
  return builder.exprs[other].as<Reduce>() && is_same_computation(builder, one, other);
}

}  // namespace

bool is_own_mean(ProgramBuilder& builder, const Expr& reduction, ExprId item, ExprId centre) {
  Exprs& exprs = builder.exprs;
  const Expr& quotient = exprs[behind_names(builder, centre)];
  if (!quotient.is(Op::divide)) return false;
  const ExprId written = behind_names(builder, quotient.operands[0]);
  const Expr& sum = exprs[written];
  const ExprId total =
      reduce_over(builder.program, Reducer::sum, reduction.as<Reduce>()->indices, item, reduction.operands[1]);
  if (!sum.as<Reduce>() || !exprs[total].as<Reduce>() ||
      !(are_alike(builder, total, written) ||
        are_alike(builder, total, with_fixed_widths(builder, written).value_or(written))))
    return false;

  const ExprId count = count_items(builder.program, Reducer::sum, sum.as<Reduce>()->indices, sum.operands[1]);
  const ExprId divisor = quotient.operands[1];
  const ExprId converted = exprs.convert(count, quotient.type);
  if (exprs[divisor].uniform() && exprs[count].uniform())
    return builder.sizes.value(divisor) == builder.sizes.value(converted);
  return divisor == converted || (exprs[count].as<Reduce>() && exprs[divisor].as<Convert>() &&
                                  are_alike(builder, count, behind_names(builder, exprs[divisor].operands[0])));
}

}  // namespace ricci::windows
