// Finding a statement's faults before it writes anything.

#include "schedule/pointwise/checks.hpp"

#include "graph/extents.hpp"
#include "graph/hazards.hpp"
#include "lower/lowering.hpp"

namespace ricci {
namespace {

/// The hazards stand inside the same reductions, whose items are then checked in parallel too.
void plan_hazards(PlanBuilder& builder, const Statement& statement, const std::vector<Hazard>& hazards) {
  const std::vector<Loop> loops = loops_around(builder.program, statement, hazards[0]);
  if (iterations(builder, loops) == 0) return;
  const std::vector<IndexId> deciding = indices_of(deciding_loops(builder.program, statement, hazards));
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  for (const Loop& loop : loops) {
    if (contains(deciding, loop.index)) lowering.add_axis(loop, false);
  }
  lowering.begin(Role::run);
  // Where an index decides nothing, the first fault is at its first value.
  for (const Loop& loop : loops) {
    if (!contains(deciding, loop.index)) lowering.bind(loop, nest.size(0));
  }
  lowering.filtered(builder.program.always, [&] {
    for (const Hazard& hazard : hazards) lowering.check(statement, hazard);
  });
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

}  // namespace

void plan_checks(PlanBuilder& builder, const Statement& statement) {
  std::map<std::vector<ExprId>, std::vector<Hazard>> by_reductions;
  for (const Hazard& hazard : hazards_of(builder, statement)) by_reductions[hazard.within].push_back(hazard);
  for (const auto& [reductions, hazards] : by_reductions) plan_hazards(builder, statement, hazards);
}

void check_first(PlanBuilder& builder, const Statement& statement) {
  if (!builder.can_fail()) return;
  plan_checks(builder, statement);
  builder.await_faults();
}

}  // namespace ricci
