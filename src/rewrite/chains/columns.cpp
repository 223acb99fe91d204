#include "rewrite/chains/columns.hpp"

#include "graph/extents.hpp"
#include "ir/bounds.hpp"

namespace ricci::chains {
namespace {

/// Less the values that a condition on the column alone rules out. Both ends count.
Interval clipped(PlanBuilder& builder, Interval hull, IndexId column, ExprId filter) {
  Program& program = builder.program;
  for (const ExprId id : builder.terms.conditions_in(filter)) {
    const Expr& test = program[id];
    if (test.free != std::vector{column} || (!test.is(Op::less) && !test.is(Op::less_equal)) ||
        program[test.operands[0]].type != DType::int64)
      continue;
    const auto gap =
        builder.request.sizes.affine(program.exprs.apply(Op::subtract, test.operands[1], test.operands[0]));
    if (!gap || !gap->coefficients.contains(column)) continue;
    const std::int64_t slack = gap->constant - (test.is(Op::less) ? 1 : 0);
    if (gap->coefficients.at(column) == 1) hull.low = std::max(hull.low, -slack);
    if (gap->coefficients.at(column) == -1) hull.high = std::min(hull.high, slack);
  }
  return hull;
}

/// `old_value` gives the old column from the new one.
void change_column(PlanBuilder& builder, RowFold& fold, Interval hull, const std::function<ExprId(ExprId)>& old_value) {
  Exprs& exprs = builder.program.exprs;
  const Index old = builder.program.indices[fold.column];
  const auto filter_for = [&](IndexId column) {
    const ExprId value = old_value(exprs.index(column));
    return without_cancelled(builder,
                             builder.terms.all({builder.terms.within(old.range, value),
                                                builder.terms.substitute(fold.filter, {{fold.column, value}})}));
  };
  const auto column_over = [&](Interval values) {
    return builder.terms.add_index(old.name, {exprs.given(values.low), exprs.given(values.high + 1), exprs.integer(1)});
  };
  const IndexId wide = column_over(hull);
  const IndexId column = column_over(clipped(builder, hull, wide, filter_for(wide)));
  fold.filter = filter_for(column);
  fold.weight = without_cancelled(
      builder, builder.terms.substitute(fold.weight, {{fold.column, old_value(exprs.index(column))}}));
  fold.column = column;
}

}  // namespace

bool fix_range(PlanBuilder& builder, RowFold& fold) {
  Program& program = builder.program;
  const Range range = program.indices[fold.column].range;
  if (program.exprs.integer_of(range.step) != 1) return false;
  Bounds bounds(program, builder.request.sizes);
  const Interval any{INT32_MIN, INT32_MAX};
  Interval hull{bounds.of(range.start).value_or(any).low, bounds.of(range.stop).value_or(any).high - 1};
  // Where the total is of any use, no load that each item makes is out of bounds.
  std::set<ExprId> seen;
  for (std::vector pending = {fold.weight}; !pending.empty();) {
    const Expr& expr = program[pending.back()];
    const bool is_new = seen.insert(pending.back()).second;
    pending.pop_back();
    if (is_new && expr.as<Apply>()) pending.insert(pending.end(), expr.operands.begin(), expr.operands.end());
    const auto axis = std::ranges::find(expr.operands, program.exprs.index(fold.column));
    if (!expr.as<Load>() || axis == expr.operands.end()) continue;
    hull = {
        std::max<std::int64_t>(hull.low, 0),
        std::min(hull.high, builder.request.sizes.extent(expr.as<Load>()->array, axis - expr.operands.begin()) - 1)};
  }
  if (hull.low == any.low || hull.high + 1 == any.high) return false;
  change_column(builder, fold, hull, [](ExprId same) { return same; });
  return true;
}

bool unshear(PlanBuilder& builder, RowFold& fold, ExprId subscript) {
  Exprs& exprs = builder.program.exprs;
  const auto form = builder.request.sizes.affine(subscript);
  if (!form || form->coefficients.size() != 2 || !form->coefficients.contains(fold.column) ||
      !all_of(form->coefficients, [&](const auto& term) {
        return std::abs(term.second) == 1 && (term.first == fold.column || contains(fold.batch, term.first));
      }))
    return false;
  const auto hull = builder.request.sizes.interval(*form);
  if (!hull) return false;
  const ExprId base = substitute(builder.program, subscript, {{fold.column, exprs.integer(0)}});
  const bool rises = form->coefficients.at(fold.column) > 0;
  change_column(builder, fold, *hull, [&](ExprId column) {
    return rises ? exprs.apply(Op::subtract, column, base) : exprs.apply(Op::subtract, base, column);
  });
  return true;
}

ExprId without_cancelled(PlanBuilder& builder, ExprId root) {
  Exprs& exprs = builder.program.exprs;
  const auto simplified = [&](ExprId id) -> std::optional<ExprId> {
    const Expr& expr = exprs[id];
    const Reduce* const reduce = expr.as<Reduce>();
    // As `??` asks of a sum's subscripts.
    if (reduce && reduce->reducer == Reducer::all && exprs.is_true(expr.operands[1]) &&
        !depends_on(exprs[expr.operands[0]], reduce->indices) && fixed_count(builder, reduce->indices) > 0)
      return without_cancelled(builder, expr.operands[0]);
    const bool is_integer = expr.type == DType::int64 && expr.formula && !expr.free.empty();
    const auto form = is_integer ? builder.request.sizes.affine(id) : std::nullopt;
    if (!form) return std::nullopt;
    ExprId sum = exprs.given(form->constant);
    for (const auto& [index, coefficient] : form->coefficients)
      sum = exprs.apply(Op::add, sum, exprs.apply(Op::multiply, exprs.index(index), exprs.given(coefficient)));
    return exprs[sum].free.size() < expr.free.size() ? sum : id;
  };
  return Rewrite(builder.program, simplified)(root);
}

}  // namespace ricci::chains
