#include "schedule/sequence/sequence.hpp"

namespace ricci {

bool plan_search(PlanBuilder& builder, const Statement& statement, ExprId search) {
  const Expr& expr = builder.program[search];
  const auto comparison = sequences::as_comparison(builder.terms, builder.tuning, expr, indices_of(statement.loops));
  if (!comparison || builder.is_gpu()) return false;
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  for (const Loop& loop : statement.loops) {
    if (loop.index != comparison->mover) lowering.add_axis(loop, false);
  }
  nest.add_axis(builder.count(comparison->mover), true);
  const std::int64_t items = builder.request.sizes.steps(range_of(expr, 0)).count;
  const auto begin = [&](std::size_t phase, IndexId index) {
    lowering.begin_phase(Role::take, phase);
    lowering.bind({index}, lowering.ask("position", DType::int64));
  };
  const auto give = [&](ExprId value) {
    nest.emit(Code::result, builder.program[value].type, {lowering.lower(value)});
  };
  begin(0, comparison->mover);
  lowering.iterate(statement);
  begin(1, index_of(expr));
  give(comparison->item);
  begin(2, comparison->mover);
  give(comparison->query);
  nest.routine.sinks.sequence = {builder.program[comparison->item].type};
  nest.arrange(true);
  const std::int64_t grain = builder.tuning.task_items;
  const std::int64_t tasks = ceil_div(nest.point_count(), grain);
  const skeletons::Search skeleton{comparison->item_is_left, comparison->is_strict, comparison->is_negated};
  builder.add(nest.launch(skeleton, kernel::search::Schedule{.grain = grain, .items = items}, tasks), "");
  return true;
}

}  // namespace ricci
