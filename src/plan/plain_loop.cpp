#include "ir/dependence.hpp"
#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {
namespace {

void run_loops(Draft& draft, const Statement& statement, const std::vector<IndexId>& independent) {
  Nest nest(draft.request, draft.plan);
  Lowering lowering(draft, nest);
  for (const Loop& loop : statement.loops) {
    if (!draft.stepping || draft.stepping->index != loop.index)
      lowering.add_axis(loop, !contains(independent, loop.index));
  }
  lowering.begin(Role::run);
  lowering.iterate(statement);
  schedule_loop(draft, nest, "");
}

void launch_for_each(Draft& draft, Stepping steps, const std::function<void()>& plan_step) {
  draft.begin_repeat(steps);
  plan_step();
  draft.end_repeat();
}

/// If the outermost serial loop has much more parallel work inside it than around it, runs a launch for each of its
/// steps.
bool run_by_steps(Draft& draft, const Statement& statement, const std::vector<Loop>& serial) {
  const std::vector<IndexId> inside = independent_indices(draft.program, statement, {serial[0]}, &draft.request.sizes);
  std::vector<Loop> gained(serial.begin() + 1, serial.end());
  std::erase_if(gained, [&](const Loop& loop) { return !contains(inside, loop.index); });
  if (iterations(draft, gained) < draft.tuning.step_width) return false;
  launch_for_each(draft, {serial[0].index, draft.request.sizes.steps(serial[0])},
                  [&] { run_loops(draft, statement, inside); });
  return true;
}

/// Each step of the outer of two serial loops is a recurrence along the inner, with the rows across the vector lanes.
/// The first steps, which read beyond an edge, run as the plain loop.
bool run_as_recurrences(Draft& draft, const Statement& statement, const std::vector<Loop>& serial,
                        const std::vector<Row>& rows, const std::vector<IndexId>& independent) {
  const Program& program = draft.program;
  Sizes& sizes = draft.request.sizes;
  const IndexId outer = serial[0].index;
  const Steps all = sizes.steps(serial[0]);
  if (draft.can_fail() || iterations(draft, rows) < draft.tuning.across_rows || all.count <= 4 ||
      draft.count(serial[1].index) < 4 * draft.tuning.across_rows)
    return false;
  const auto stays_inside = [&](const Use& use) {
    const Expr& expr = program[use.expr];
    for (std::size_t axis = 0; expr.as<Load>() && axis < expr.operands.size(); ++axis) {
      if (program[expr.operands[axis]].free == std::vector{outer} &&
          !sizes.always_within(expr.operands[axis], sizes.extent(expr.as<Load>()->array, axis)))
        return false;
    }
    return true;
  };
  Steps rest = all;
  for (sizes.narrow(outer, rest); all.count - rest.count < 4 && !all_of(uses_in(program, statement), stays_inside);)
    sizes.narrow(outer, rest = {rest.at(1), rest.step, rest.count - 1});
  draft.stepping = {outer, rest};
  const auto machine = machine_of(draft, {&statement}, serial[1], rows);
  draft.stepping.reset();
  sizes.narrow(outer, std::nullopt);
  if (!machine) return false;

  if (rest.count < all.count) {
    launch_for_each(draft, {outer, {all.start, all.step, all.count - rest.count}},
                    [&] { run_loops(draft, statement, independent); });
  }
  sizes.narrow(outer, rest);
  launch_for_each(draft, {outer, rest}, [&] { plan_machine(draft, {&statement}, *machine); });
  sizes.narrow(outer, std::nullopt);
  return true;
}

/// Finds parallel work inside a serial loop.
bool run_nested(Draft& draft, const Statement& statement, const std::vector<IndexId>& independent) {
  const std::vector<Row> rows = find_rows(draft.program, draft.request.sizes, {&statement});
  const std::vector<Loop> serial = serial_loops(statement, rows, independent);
  if (serial.size() < 2) return false;
  const bool fast = draft.tuning.plain == 0;
  if (fast && plan_team(draft, {&statement}, serial[0], rows)) return true;
  if (draft.stepping) return false;
  if (run_by_steps(draft, statement, serial)) return true;
  if (!fast || serial.size() != 2 || rows.size() + 2 != statement.loops.size()) return false;
  return (!draft.is_gpu() && run_as_recurrences(draft, statement, serial, rows, independent)) ||
         plan_wavefront(draft, statement, serial[0], serial[1], rows);
}

}  // namespace

std::vector<Loop> serial_loops(const Statement& statement, const std::vector<Row>& rows,
                               const std::vector<IndexId>& independent) {
  std::vector<Loop> serial = statement.loops;
  std::erase_if(serial,
                [&](const Loop& loop) { return is_row(rows, loop.index) || contains(independent, loop.index); });
  return serial;
}

void plan_plain_loop(Draft& draft, const Statement& statement, std::vector<IndexId> independent) {
  if (independent.size() < statement.loops.size()) {
    for (const IndexId index : independent_indices(draft.program, statement, {}, &draft.request.sizes)) {
      if (!contains(independent, index)) independent.push_back(index);
    }
  }
  hoist_reductions(draft, statement);
  if (!run_nested(draft, statement, independent)) run_loops(draft, statement, independent);
}

}  // namespace ricci
