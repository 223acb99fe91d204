#include "api/histories.hpp"

#include "derive/checkpoints/chunks.hpp"
#include "schedule/planner.hpp"

namespace ricci {

std::optional<Forms> with_short_histories(const Request& request) {
  const Program& program = request.forms.program;
  const auto is_long = [&](ArrayId array) {
    const ArrayInfo& info = program.arrays[array];
    return !info.argument && !contains(program.results, array) &&
           saturating_product(request.binding.shapes[array]) >= request.tuning.history_bytes / 4 / bytes_of(info.type);
  };
  if (!request.options.regroup || request.tuning.plain != 0 || !any_of(program.arrays.ids(), is_long) ||
      !any_of(program.indices, [](const Index& index) { return index.undoes; }))
    return std::nullopt;
  std::set<std::size_t> consulted;
  auto chunked = in_chunks(program, request.arguments, request.binding, request.tuning, consulted);
  if (!chunked) return std::nullopt;
  const Plan whole = plan(request);
  const auto keeps_checkpoints = [](const Command& command) {
    const auto* const launch = std::get_if<Launch>(&command);
    return launch && launch->routine.as<skeletons::ReverseSweep>();
  };
  if (whole.scratch_bytes < request.tuning.history_bytes || any_of(whole.commands, keeps_checkpoints))
    return std::nullopt;

  Forms forms = classify(std::move(*chunked));
  Sizes sizes(forms.program, request.arguments);
  const Binding binding = bind(forms.program, sizes);
  const Plan cut = plan(
      {forms, binding, sizes, request.arguments, request.options, request.deferred, request.target, request.tuning});
  // It takes the forward steps once more, in more launches.
  if (cut.scratch_bytes > whole.scratch_bytes / 2 && request.tuning.history_bytes > 0) return std::nullopt;
  request.sizes.note_consulted(consulted);
  return forms;
}

}  // namespace ricci
