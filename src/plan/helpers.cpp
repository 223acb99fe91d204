#include "plan/helpers.hpp"

#include "ir/substitute.hpp"
#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {

ArrayId Helpers::array(BufferId buffer) {
  ArrayInfo info{"scratch", draft_.plan.buffers[buffer].type, std::nullopt, {}, {}, {}};
  for (const std::int64_t extent : draft_.plan.buffers[buffer].shape) info.shape.push_back(exprs.integer(extent));
  draft_.buffers.add(buffer);
  return draft_.program.arrays.add(std::move(info));
}

Loop Helpers::loop(std::int64_t count) {
  return {
      draft_.program.indices.add({"position", {exprs.integer(0), exprs.integer(count), exprs.integer(1)}, {}, false})};
}

ExprId Helpers::load(ArrayId array, std::vector<ExprId> subscripts) {
  return exprs.make(Load{array, {}, true}, computed(draft_.program.arrays[array].type), std::move(subscripts));
}

Statement Helpers::statement(ArrayId array, std::vector<ExprId> subscripts, ExprId value,
                             std::vector<Loop> loops) const {
  Statement result;
  result.array = array;
  result.subscripts = std::move(subscripts);
  result.value = exprs.convert(value, computed(draft_.program.arrays[array].type));
  result.filter = draft_.program.always;
  result.loops = std::move(loops);
  return result;
}

void Helpers::run(const Statement& statement, std::string_view purpose) {
  draft_.verify(statement, purpose);
  Nest nest(draft_.request, draft_.plan);
  Lowering lowering(draft_, nest, true);
  for (const Loop& loop : statement.loops) lowering.add_axis(loop, false);
  const BufferId buffer = draft_.buffers[statement.array];
  if (const auto offset =
          exprs.is_true(statement.filter) ? lowering.offset_of(buffer, statement.subscripts) : std::nullopt) {
    nest.set_target(lowering.place_of(buffer, *offset).value());
    lowering.add_function(Role::value, statement.value);
    return schedule_map(draft_, nest, purpose);
  }
  lowering.begin(Role::run);
  lowering.iterate(statement);
  schedule_loop(draft_, nest, purpose);
}

void Helpers::run_recurrence(const Statement& statement, std::string_view purpose) {
  const auto outer = draft_.stepping ? std::optional(draft_.stepping->index) : std::nullopt;
  const auto machine = find_machine(draft_.program, draft_.request.sizes, {&statement}, statement.loops[0], {},
                                    {statement.array}, outer);
  schedule_machine(draft_, machine.value(), purpose);
}

ExprId Helpers::iteration_number(const std::vector<Loop>& loops) {
  ExprId number = exprs.integer(0);
  for (const Loop& loop : loops) {
    const Steps steps = draft_.request.sizes.steps(loop);
    const ExprId distance = exprs.apply(Op::subtract, exprs.index(loop.index), exprs.given(steps.start));
    number = exprs.apply(Op::add, exprs.apply(Op::multiply, number, exprs.given(steps.count)),
                         exprs.apply(Op::floor_divide, distance, exprs.given(steps.step)));
  }
  return number;
}

ExprId Helpers::in_iteration(ExprId id, const std::vector<Loop>& loops, ExprId number) {
  Values values;
  number = exprs.convert(number, DType::int64);
  for (std::size_t k = loops.size(); k-- > 0;) {
    const Steps steps = draft_.request.sizes.steps(loops[k]);
    const ExprId position = k == 0 ? number : exprs.apply(Op::modulo, number, exprs.given(steps.count));
    number = exprs.apply(Op::floor_divide, number, exprs.given(steps.count));
    values[loops[k].index] =
        exprs.apply(Op::add, exprs.given(steps.start), exprs.apply(Op::multiply, position, exprs.given(steps.step)));
  }
  return substitute(draft_.program, id, std::move(values));
}

}  // namespace ricci
