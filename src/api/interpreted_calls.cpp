// The part of the engine that gives a call to the reference interpreter.

#include "api/call.hpp"
#include "api/counters.hpp"
#include "ir/memory.hpp"
#include "reference/interpreter.hpp"
#include "runtime/cpu/toolchain.hpp"

namespace ricci {

void Engine::run_interpreter(Call call, bool fuses) const {
  static std::atomic<bool> warned = false;
  if (!overrides_.interpret && !has_cpu_compiler() && !warned.exchange(true)) {
    call.caller.warn(
        "ricci found no C++ compiler, so it interprets programs on the CPU, which is about a hundred times slower: "
        "pip install 'ricci[compiler]', install g++, or name a compiler in RICCI_CXX");
  }
  Table<ArrayId, std::vector<std::int64_t>> shapes;
  StepCounts counts;
  Stage stage = stage_of(call, false);
  for (; stage.counts_length; stage = stage_of(call, false)) {
    with_request(call, stage, false, counts, [&](const Request& request) {
      call.lengths.push_back(interpret_counter(request.forms.program, stage.arguments)[0]);
    });
  }
  std::optional<StepCounts> measured;
  const auto use = [&](const Request& request) {
    shapes = request.binding.shapes;
    std::set<std::size_t> consulted;
    if (!counts.empty() && !measured)
      measured = with_counts(counts, interpret_counter(counter_for(stage, counts, request, consulted), call.arguments));
  };
  auto checked = with_request(call, stage, false, counts, use);
  if (measured) checked = with_request(call, stage, false, *measured, use);
  const Program& program = checked->forms.program;

  call.caller.begin(call.device, call.runtime);
  std::vector<View> results;
  for (const ArrayId id : program.results) {
    const std::size_t out = program.arguments.size() + results.size();
    if (const auto given = out < call.arguments.size() ? out : program.arrays[id].argument) {
      call.caller.add_given_result(call.typed.positions[*given]);
      results.push_back(*view_in(call.arguments[*given]));
    } else {
      const DType type = program.arrays[id].type;
      results.push_back(dense_view(call.caller.add_new_result(type, shapes[id]), type, shapes[id], cpu()));
    }
  }
  for (const std::size_t position : call.typed.written) call.caller.will_write(call.typed.positions[position]);
  const Paused paused(call.caller);
  with_stack_for(program.exprs.size(), [&] {
    interpret(
        program, call.arguments, results,
        [&](const Fault& fault) {
          if (program.is_trusted) return;
          if (options_.check == Check::now) refuse(describe(program, fault));
          defer(to_error(describe(program, fault), source()));
        },
        Interruptible::poll, fuses);
  });
}

}  // namespace ricci
