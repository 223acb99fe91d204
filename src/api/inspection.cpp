// The part of the engine that says what a call would do, and runs nothing.

#include "api/call.hpp"
#include "api/code.hpp"
#include "api/explain.hpp"
#include "api/listing.hpp"
#include "runtime/cpu/compiler.hpp"
#include "schedule/planner.hpp"

namespace ricci {
namespace {

/// None if it is the arrays' own.
std::optional<Target> target_for(std::optional<DeviceKind> device, Device own) {
  if (!device || device == own.kind) return std::nullopt;
  return device == DeviceKind::cpu ? cpu_runtime().target() : model_gpu();
}

}  // namespace

std::shared_ptr<const Checked> Engine::checked_for(std::span<const Argument> arguments, Caller& caller) {
  std::shared_ptr<const Checked> checked;
  with_call(arguments, caller, [&](const Call& call) { checked = call.typed.checked; });
  return checked;
}

void Engine::inspect(const Call& call, const Use& use) const {
  StepCounts counts;
  with_request(call, {call.typed.checked, call.arguments, call.typed.transforms}, false, counts, use, std::nullopt,
               true);
}

void Engine::inspect(std::span<const Argument> arguments, Caller& caller, const Use& use) {
  with_call(arguments, caller, [&](const Call& call) { inspect(call, use); });
}

std::vector<ResultType> Engine::results(std::span<const Argument> arguments, Caller& caller) {
  std::vector<ResultType> found;
  with_call(arguments, caller, [&](const Call& call) {
    thread_local std::vector<std::int64_t> key;
    std::unique_lock lock(mutex_);
    call.typed.signature(call, false, {}, key);
    if (const auto known = call.typed.results.find(key); known != call.typed.results.end()) {
      found = known->second;
      return;
    }
    lock.unlock();

    std::set<std::size_t> consulted;
    const auto use = [&](const Program& program, const Binding* binding) {
      for (const ArrayId id : program.results) {
        const ArrayInfo& array = program.arrays[id];
        ResultType& result = found.emplace_back(ResultType{array.type, static_cast<int>(array.shape.size())});
        if (array.argument) result.argument = call.typed.positions[*array.argument];
        result.extents.fill(-1);
        if (binding) std::ranges::copy(binding->shapes[id], result.extents.begin());
      }
    };
    if (const Program& written = call.typed.checked->forms.program; written.lengths.empty()) {
      inspect(call, [&](const Request& request) {
        use(request.forms.program, &request.binding);
        consulted = request.sizes.consulted();
      });
    } else if (call.typed.transforms.empty()) {
      use(written, nullptr);
    } else {
      refuse_length(written.lengths[0], "only a run can find the results of its transform");
    }
    lock.lock();
    call.typed.make_room(consulted);
    call.typed.signature(call, false, {}, key);
    call.typed.results[key] = found;
  });
  return found;
}

std::pair<std::vector<std::string>, std::vector<std::string>> Engine::reads(std::span<const Argument> arguments,
                                                                            Caller& caller) {
  std::vector<std::string> arrays;
  std::vector<std::string> scalars;
  std::span<const Applied> transforms;
  with_call(arguments, caller, [&](const Call& call) { transforms = call.typed.transforms; });
  inspect(arguments, caller, [&](const Request& request) {
    const Program& program = request.forms.program;
    const std::size_t counted = program.counts_steps ? transforms[first_gradient(transforms)].first_argument : 0;
    const std::set<ArrayId> read = arrays_read(program, tree_of(program));
    for (const ArrayId id : program.arrays.ids()) {
      const auto position = program.arrays[id].argument;
      if (position && (*position < counted || read.contains(id))) arrays.push_back(program.arrays[id].name);
    }
    for (const std::size_t position : request.sizes.consulted()) scalars.push_back(program.arguments[position].name);
  });
  return {arrays, scalars};
}

Explanation Engine::explain(std::span<const Argument> arguments, Caller& caller, std::optional<DeviceKind> device) {
  Explanation made;
  with_call(arguments, caller, [&](const Call& call) {
    const auto use = [&](const Request& request) { made = ricci::explain(request, plan(request), source()); };
    StepCounts counts;
    const Stage stage = stage_of(call);
    with_request(call, stage, options_.check == Check::deferred, counts, use, target_for(device, call.device));
    if (stage.counts_length)
      made.text += "\nThis only counts a length. The host waits for it, and then plans the program for that size.\n";
    if (!stage.trims.empty()) made.text += "\nThe host waits for the lengths, and copies that much of each result.\n";
    if (device.value_or(call.device.kind) == DeviceKind::cpu && !has_cpu_compiler())
      made.text += "\nThere is no C++ compiler, so the reference interpreter runs instead.\n";
  });
  return made;
}

bool Engine::compile(std::span<const Argument> arguments, Caller& caller, const std::optional<AbsentGpu>& gpu) {
  if (!gpu && !has_cpu_compiler()) static_cast<void>(describe_cpu_compiler());
  bool is_whole = true;
  with_call(arguments, caller, [&](Call call) {
    call.device = gpu ? cuda(0) : cpu();
    const Target target = gpu ? model_gpu(gpu->capability, gpu->multiprocessors) : cpu_runtime().target();
    const Stage stage = stage_of(call);
    const bool deferred = options_.check == Check::deferred && !stage.counts_length;
    StepCounts counts;
    Plan made;
    const auto use = [&](const Request& request) {
      std::set<std::size_t> consulted;
      made = counts.empty() ? plan(request) : plan_counter(stage, counts, request, consulted).second;
    };
    with_request(call, stage, deferred, counts, use, target);
    is_whole = counts.empty() && !stage.counts_length;
    const Paused paused(caller);
    compile_ahead(made.commands, gpu ? std::optional(gpu->capability) : std::nullopt);
  });
  return is_whole;
}

std::string Engine::listing(std::span<const Argument> arguments, Caller& caller, std::optional<DeviceKind> device) {
  std::string text;
  with_call(arguments, caller, [&](const Call& call) {
    const auto use = [&](const Request& request) { text = ricci::listing(plan(request), request.target.kind); };
    StepCounts counts;
    with_request(call, stage_of(call), options_.check == Check::deferred, counts, use, target_for(device, call.device));
  });
  return text;
}

}  // namespace ricci
