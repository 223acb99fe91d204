// Finding a statement's faults before it writes anything.

#include "schedule/pointwise/checks.hpp"
#include "lower/lowering.hpp"

namespace ricci {

void plan_checks(PlanBuilder& builder, const Statement& statement) {
  const std::vector<Hazard> hazards = hazards_of(builder, statement, builder.statement);
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  // Where an index decides nothing, the first fault is at its first value.
  std::vector<Loop> idle;
  for (const Loop& loop : statement.loops) {
    const bool decides = any_of(hazards, [&](const Hazard& hazard) {
      return any_of(hazard.causes, [&](ExprId id) { return contains(builder.program[id].free, loop.index); });
    });
    const bool is_idle =
        !decides && builder.program.is_fixed(loop.index) && !builder.program.indices[loop.index].steps_block;
    is_idle ? idle.push_back(loop) : lowering.add_axis(loop, false);
  }
  lowering.begin(Role::run);
  for (const Loop& loop : idle) lowering.bind(loop, nest.size(0));
  lowering.iterate(statement, false);
  nest.arrange(false);

  const Tuning& tuning = builder.tuning;
  if (!builder.is_gpu()) {
    const std::int64_t grain = std::max<std::int64_t>(1, 4 * tuning.task_items / nest.weight());
    return builder.add(nest.launch(skeletons::Check{}, kernel::Grain{grain}, ceil_div(nest.outer_count(), grain)), "");
  }
  nest.routine.traversal.threads = static_cast<int>(tuning.threads);
  nest.vectorize(tuning.reduce_packs);
  const std::int64_t packs = nest.pack_count(nest.outer_count());
  const std::int64_t blocks = ceil_div(packs, tuning.threads * nest.routine.traversal.packs);
  builder.add(nest.launch(skeletons::Check{}, kernel::check::GpuSchedule{packs}, blocks), "");
}

void check_first(PlanBuilder& builder, const Statement& statement) {
  if (!builder.can_fail()) return;
  plan_checks(builder, statement);
  builder.await_faults();
}

}  // namespace ricci
