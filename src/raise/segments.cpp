#include "raise/segments.hpp"

#include "classify/update.hpp"

namespace ricci {
namespace {

std::optional<Range> range_of(const Program& program, ExprId subscript) {
  const Expr& expr = program[unwrapped(program, subscript).value_or(subscript)];
  return expr.as<IndexValue>() ? std::optional(program.indices[expr.as<IndexValue>()->index].range) : std::nullopt;
}

ExprId test_of(TreeBuilder& builder, const Range& range, IndexId loop, Span span) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  const ExprId step = exprs.index(loop);
  const ExprId next = substitute(program, range.start, {{loop, exprs.plus(step, 1)}});
  const ExprId ends_in_time = exprs.select(exprs.apply(Op::less, exprs.plus(step, 1), program.indices[loop].range.stop),
                                           exprs.apply(Op::less_equal, range.stop, next), program.always);
  const ExprId is_in_order = builder.all({exprs.apply(Op::less_equal, exprs.integer(0), range.start),
                                          exprs.apply(Op::less_equal, range.start, range.stop), ends_in_time});
  return reduce_over(program, Reducer::all, {loop}, is_in_order, program.always, span);
}

}  // namespace

bool Segments::holds(const Program& program, ExprId subscript) const { return range_of(program, subscript) == range; }

std::optional<Segments> segments_of(TreeBuilder& builder, const Control& loop) {
  Program& program = builder.program;
  if (!program.is_fixed(loop.index) || builder.sizes.steps(loop.index).step != 1) return std::nullopt;
  const Arrays written = arrays_written(loop.body);
  const auto suits = [&](ExprId bound) {
    return !program[bound].formula && program[bound].free == std::vector{loop.index} &&
           !intersect(arrays_read(program, bound), written);
  };
  for (const Touch& touch : touches_of(program, loop.body)) {
    // Sums into segments are a scatter, however those lie.
    if (!touch.writes || (loop.body.size() == 1 && touch.around.empty() && builder.regroups &&
                          fold_of(program, *touch.statement, {builder.old_value(*touch.statement)})
                                  .value_or(Fold{Op::multiply, {}})
                                  .op == Op::add))
      continue;
    for (const ExprId subscript : touch.subscripts) {
      const auto range = range_of(program, subscript);
      if (!range || !suits(range->start) || !suits(range->stop) || builder.sizes.integer(range->step) < 0) continue;
      const ExprId test = test_of(builder, *range, loop.index, touch.statement->span);
      if (!builder.may_fail(builder.assignment(*touch.statement, builder.add_scalar("test", DType::boolean), {}, test)))
        return Segments{*range, test};
    }
  }
  return std::nullopt;
}

}  // namespace ricci
