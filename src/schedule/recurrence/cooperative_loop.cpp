#include "schedule/recurrence/cooperative_loop.hpp"

namespace ricci {

CooperativeLoop::CooperativeLoop(PlanBuilder& builder, const std::vector<Row>& rows)
    : nest(builder.request, builder.plan), lowering(builder, nest), builder_(builder), rows_(rows) {
  for (const Row& row : rows) nest.add_axis(builder.count(row[0]), false);
}

void CooperativeLoop::begin(Role role, std::size_t position, DType type, std::vector<ExprId> arguments) {
  lowering.begin_phase(role, position, type, std::move(arguments));
  for (std::size_t k = 0; k < rows_.size(); ++k) lowering.bind({rows_[k][position]}, nest.coordinate(k));
}

void CooperativeLoop::launch(std::int64_t steps, std::int64_t rounds, const std::vector<Work>& phases,
                             std::string_view purpose, std::int64_t thread_bytes) {
  nest.arrange(true);
  std::int64_t members = 1;
  double work = 1;
  for (const Work& phase : phases) {
    members = std::max(members, phase.members);
    work += static_cast<double>(phase.members) * static_cast<double>(phase.items + 1);
  }
  work *= static_cast<double>(steps) * static_cast<double>(rounds) * static_cast<double>(nest.weight());
  std::int64_t grain = 1 + static_cast<std::int64_t>(static_cast<double>(builder_.tuning.task_items) / work);
  std::int64_t per_task = grain;
  Traversal& traversal = nest.routine.traversal;
  if (builder_.is_gpu()) {
    grain = ceil_power(std::min(members, builder_.tuning.team_threads));
    traversal.threads = static_cast<int>(std::max(grain, hardware::warp_size));
    per_task = traversal.threads / grain;
  }
  const double turns = static_cast<double>(steps) * static_cast<double>(rounds);
  double depth = 0;
  for (std::size_t k = 0; k < nest.routine.functions.size(); ++k) {
    const Function& function = nest.routine.functions[k];
    const Work& phase = phases[function.phase];
    const double calls = turns * static_cast<double>(function.role == Role::items ? phase.items : 1);
    nest.note_calls(k, calls * static_cast<double>(phase.members) * static_cast<double>(nest.outer_count()));
    depth += calls * static_cast<double>(ceil_div(phase.members, builder_.is_gpu() ? grain : 1));
  }
  kernel::cooperative_loop::Schedule schedule{.grain = grain, .steps = steps, .rounds = rounds, .phases = {}};
  RICCI_ASSERT(phases.size() <= std::size(schedule.phases));
  for (std::size_t k = 0; k < phases.size(); ++k) schedule.phases[k] = {phases[k].members, phases[k].items};
  const skeletons::CooperativeLoop skeleton{.has_members = !builder_.is_gpu() && members > 1,
                                            .takes_turns = builder_.is_gpu() && members > grain};
  Launch launch = nest.launch(skeleton, schedule, ceil_div(nest.outer_count(), per_task));
  launch.cost.depth *= depth;
  if (builder_.is_gpu()) launch.cost.width *= static_cast<double>(std::min(members, grain));
  launch.shared_bytes = thread_bytes * launch.routine.traversal.threads;
  builder_.add(std::move(launch), purpose);
}

}  // namespace ricci
