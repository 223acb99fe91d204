#include "ir/dependence.hpp"
#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {
namespace {

void run_loops(Draft& draft, const Statement& statement, const std::vector<IndexId>& independent, bool stores) {
  Nest nest(draft.request, draft.plan);
  Lowering lowering(draft, nest);
  for (const Loop& loop : statement.loops) {
    if (!draft.stepping || draft.stepping->index != loop.index)
      lowering.add_axis(loop, !contains(independent, loop.index));
  }
  const BufferId buffer = draft.buffers[statement.array];
  lowering.begin(Role::run);
  lowering.filtered(statement.filter, [&] {
    const Reg value = lowering.lower(statement.value);
    lowering.at_target(draft.plan.buffers[buffer].strides, [&](Reg offset) {
      if (stores) nest.emit(Code::store, DType::boolean, {offset, value}, lowering.pointer(buffer));
    });
  });
  schedule_loop(draft, nest, stores ? "" : "check the subscripts first");
}

/// If the outermost serial loop has much more parallel work inside it than around it, runs a launch for each of its
/// steps.
bool run_by_steps(Draft& draft, const Statement& statement, const std::vector<IndexId>& independent) {
  std::vector<Loop> parallel;
  std::vector<Loop> serial;
  for (const Loop& loop : statement.loops) (contains(independent, loop.index) ? parallel : serial).push_back(loop);
  if (draft.stepping || serial.size() < 2) return false;
  const std::vector<IndexId> inside = independent_indices(draft.program, statement, {serial[0]}, &draft.request.sizes);
  std::vector<Loop> gained(serial.begin() + 1, serial.end());
  std::erase_if(gained, [&](const Loop& loop) { return !contains(inside, loop.index); });
  if (iterations(draft, gained) < draft.tuning.step_width) return false;
  draft.begin_repeat({serial[0].index, draft.request.sizes.steps(serial[0])});
  run_loops(draft, statement, inside, true);
  draft.end_repeat();
  return true;
}

}  // namespace

void plan_plain_loop(Draft& draft, const Statement& statement, std::vector<IndexId> independent) {
  if (independent.size() < statement.loops.size()) {
    for (const IndexId index : independent_indices(draft.program, statement, {}, &draft.request.sizes)) {
      if (!contains(independent, index)) independent.push_back(index);
    }
  }
  hoist_reductions(draft, statement);
  if (!run_by_steps(draft, statement, independent)) run_loops(draft, statement, independent, true);
}

void plan_checks(Draft& draft, const Statement& statement) {
  std::vector<IndexId> all;
  for (const Loop& loop : statement.loops) all.push_back(loop.index);
  run_loops(draft, statement, all, false);
  draft.await_faults();
}

}  // namespace ricci
