#include "plan/teams.hpp"

namespace ricci {

Teams::Teams(Draft& draft, const std::vector<Row>& rows)
    : nest(draft.request, draft.plan), lowering(draft, nest), draft_(draft), rows_(rows) {
  for (const Row& row : rows) nest.add_axis(draft.count(row[0]), false);
}

void Teams::begin(Role role, std::size_t position, DType type, std::vector<ExprId> arguments) {
  lowering.begin(role, type, std::move(arguments));
  nest.routine.functions.back().phase = static_cast<int>(position);
  for (std::size_t k = 0; k < rows_.size(); ++k) lowering.bind({rows_[k][position]}, nest.coordinate(k));
}

void Teams::launch(std::int64_t steps, std::int64_t rounds, std::vector<Work> phases, std::string_view purpose,
                   std::int64_t thread_bytes) {
  nest.arrange(true);
  std::int64_t members = 1;
  double work = 1;
  for (const Work& phase : phases) {
    members = std::max(members, phase.members);
    work += static_cast<double>(phase.members) * static_cast<double>(phase.items + 1);
  }
  work *= static_cast<double>(steps) * static_cast<double>(rounds);
  std::int64_t grain = 1 + static_cast<std::int64_t>(static_cast<double>(draft_.tuning.task_items) / work);
  std::int64_t per_task = grain;
  Shape& shape = nest.routine.shape;
  if (draft_.is_gpu()) {
    grain = ceil_power(std::min(members, draft_.tuning.team_threads));
    shape.threads = static_cast<int>(std::max<std::int64_t>(grain, 32));
    per_task = shape.threads / grain;
  } else if (members > 1) {
    shape.lanes = 2;
  }
  const double turns = static_cast<double>(steps) * static_cast<double>(rounds);
  double depth = 0;
  for (std::size_t k = 0; k < nest.routine.functions.size(); ++k) {
    const Function& function = nest.routine.functions[k];
    const Work& phase = phases[function.phase];
    const double calls = turns * static_cast<double>(function.role == Role::items ? phase.items : 1);
    nest.note_calls(k, calls * static_cast<double>(phase.members) * static_cast<double>(nest.outer_count()));
    depth += calls * static_cast<double>(ceil_div(phase.members, draft_.is_gpu() ? grain : 1));
  }
  std::vector<Word> schedule = {Word::constant(grain), Word::constant(steps), Word::constant(rounds)};
  phases.resize(most_phases);
  for (const Work& phase : phases)
    schedule.insert(schedule.end(), {Word::constant(phase.members), Word::constant(phase.items)});
  Launch launch = nest.launch(Skeleton::team, std::move(schedule), ceil_div(nest.outer_count(), per_task));
  launch.cost.depth *= depth;
  if (draft_.is_gpu()) launch.cost.width *= static_cast<double>(std::min(members, grain));
  launch.shared_bytes = thread_bytes * launch.routine.shape.threads;
  draft_.add(std::move(launch), purpose);
}

}  // namespace ricci
