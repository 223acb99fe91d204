// The part of the engine that takes a call through the passes, to what the planner gets.

#include "api/call.hpp"
#include "api/passes.hpp"
#include "derive/lengths.hpp"
#include "rewrite/table.hpp"
#include "schedule/planner.hpp"

namespace ricci {

Engine::Stage Engine::stage_of(const Call& call, bool may_trim) const {
  Stage stage{call.typed.checked, call.arguments, call.typed.transforms};
  const Program& written = call.typed.checked->forms.program;
  if (written.lengths.empty()) return stage;
  const Paused paused(call.caller);
  run_on_deep_stack([&] {
    const bool is_plain = may_trim && call.lengths.empty() && stage.transforms.empty() &&
                          call.arguments.size() == written.arguments.size();
    auto roomy = is_plain ? with_room(written) : std::nullopt;
    Program program = roomy ? std::move(roomy->program) : with_lengths(written, call.lengths);
    if (roomy) {
      stage.trims = std::move(roomy->lengths);
    } else if (call.lengths.size() < written.lengths.size()) {
      stage = {nullptr, call.arguments.first(written.arguments.size()), {}, true};
      Sizes sizes(program, stage.arguments);
      static_cast<void>(bind(program, sizes));
      stage.consulted = sizes.consulted();
      program =
          without_updates(program, {stage.arguments, tuning_for(call.device.kind), options_.regroup, stage.consulted});
    }
    stage.checked = checked_as(classify(std::move(program)));
  });
  return stage;
}

std::shared_ptr<const Checked> Engine::with_request(const Call& call, const Stage& stage, bool deferred,
                                                    StepCounts& counts, const Use& use,
                                                    const std::optional<Target>& elsewhere, bool may_split) const {
  const Paused paused(call.caller);
  const Target target = elsewhere ? *elsewhere : call.runtime.target();
  Tuning tuning = tuning_for(target.kind);
  // A piece has one thread, for which a scan is only more work.
  if (piece_ && call.device.kind == DeviceKind::cpu) tuning.scan_steps = std::numeric_limits<std::int64_t>::max();
  for (const auto& [name, value] : overrides_.tuning) tuning.set(name, value);
  Options options = options_;
  options.deterministic = call.deterministic;

  std::shared_ptr<const Checked> checked = stage.checked;
  const Program& typed = stage.checked->forms.program;
  with_stack_for(stage.transforms.empty() && typed.blocks.empty() ? typed.exprs.size() : limits::nodes, [&] {
    std::set<std::size_t> consulted = stage.consulted;
    const SizedCall sized{
        .arguments = stage.arguments,
        .transforms = stage.transforms,
        .is_trusted = additions_.is_trusted,
        .options = options,
        .tuning = tuning,
        .counts = counts,
        .raises = call.device.kind != DeviceKind::cpu || !overrides_.interpret || !overrides_.tuning.empty(),
        .may_split = may_split,
        .is_piece = piece_ != nullptr};
    if (auto made = run_sized_passes(typed, sized, consulted)) checked = checked_as(std::move(*made));
    const Forms& forms = checked->forms;
    Sizes sizes(forms.program, stage.arguments);
    sizes.note_consulted(consulted);
    const Binding binding = bind(forms.program, sizes);
    const bool is_derivative = !stage.transforms.empty() && last_derivative(additions_.transforms);
    check_targets(is_derivative ? forms.program : typed, stage.arguments, binding.shapes);
    const Request request{forms, binding, sizes, stage.arguments, options, deferred, target, tuning, rewrites()};
    auto other = rewrite(rewrites().plan, request, sized.needs_met());
    if (!other) return use(request);
    consulted = sizes.consulted();
    checked = checked_as(std::move(*other));
    Sizes own(checked->forms.program, stage.arguments);
    own.note_consulted(consulted);
    use(request.with(checked->forms, bind(checked->forms.program, own), own));
  });
  return checked;
}

Program Engine::counter_for(const Stage& stage, StepCounts loops, const Request& request,
                            std::set<std::size_t>& consulted) const {
  const SizedCall call{stage.arguments, stage.transforms, additions_.is_trusted,
                       request.options, request.tuning,   loops};
  return run_counter_passes(stage.checked->forms.program, call, consulted);
}

std::pair<std::shared_ptr<const Checked>, Plan> Engine::plan_counter(const Stage& stage, const StepCounts& loops,
                                                                     const Request& request,
                                                                     std::set<std::size_t>& consulted) const {
  consulted = request.sizes.consulted();
  const Program written = counter_for(stage, loops, request, consulted);
  const std::span<const Argument> arguments = request.arguments.first(written.arguments.size());
  const auto counter =
      checked_as(classify(raise(written, {arguments, request.tuning, options_.regroup, consulted}).value_or(written)));
  Sizes sizes(counter->forms.program, arguments);
  return {counter, plan({counter->forms, bind(counter->forms.program, sizes), sizes, arguments, request.options, false,
                         request.target, request.tuning, request.rewrites})};
}

}  // namespace ricci
