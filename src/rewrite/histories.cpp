#include "rewrite/histories.hpp"

#include "derive/checkpoints/chunks.hpp"
#include "rewrite/trial.hpp"
#include "schedule/planner.hpp"

namespace ricci {

std::optional<Forms> checkpoint_histories(const Request& request) {
  const Program& program = request.forms.program;
  const auto is_long = [&](ArrayId array) {
    const ArrayInfo& info = program.arrays[array];
    return !info.argument && !contains(program.results, array) &&
           saturating_product(request.binding.shapes[array]) >= request.tuning.history_bytes / 4 / bytes_of(info.type);
  };
  if (!any_of(program.arrays.ids(), is_long) ||
      !any_of(program.indices, [](const Index& index) { return index.undoes; }))
    return std::nullopt;
  std::set<std::size_t> consulted;
  auto chunked = in_chunks(with_sizes_of(request, program, consulted));
  if (!chunked) return std::nullopt;
  const Plan whole = plan(request);
  const auto keeps_checkpoints = [](const Command& command) {
    const auto* const launch = std::get_if<Launch>(&command);
    return launch && launch->routine.as<skeletons::ReverseSweep>();
  };
  if (whole.scratch_bytes < request.tuning.history_bytes || any_of(whole.commands, keeps_checkpoints))
    return std::nullopt;

  Trial cut = try_program(request, std::move(*chunked), "checkpoint_histories");
  // It takes the forward steps once more, in more launches.
  if (cut.plan.scratch_bytes > whole.scratch_bytes / 2 && request.tuning.history_bytes > 0) return std::nullopt;
  request.sizes.note_consulted(consulted);
  return std::move(cut.forms);
}

}  // namespace ricci
