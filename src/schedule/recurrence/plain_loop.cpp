#include "graph/extents.hpp"
#include "ir/dependence.hpp"
#include "lower/lowering.hpp"
#include "schedule/pointwise/schedule.hpp"
#include "schedule/recurrence/recurrence.hpp"

namespace ricci {
namespace {

void launch_for_each(PlanBuilder& builder, Stepping steps, const std::function<void()>& plan_step) {
  builder.begin_repeat(steps);
  plan_step();
  builder.end_repeat();
}

/// If the outermost serial loop has much more parallel work inside it than around it, runs a launch for each of its
/// steps.
bool run_by_steps(PlanBuilder& builder, const Statement& statement, const std::vector<Loop>& serial) {
  const std::vector<IndexId> inside =
      independent_indices(builder.program, statement, {serial[0]}, &builder.request.sizes);
  std::vector<Loop> gained(serial.begin() + 1, serial.end());
  std::erase_if(gained, [&](const Loop& loop) { return !contains(inside, loop.index); });
  if (iterations(builder, gained) < builder.tuning.step_width) return false;
  launch_for_each(builder, {serial[0].index, builder.request.sizes.steps(serial[0])},
                  [&] { plan_as_written(builder, statement, inside); });
  return true;
}

/// Each step of the outer of two serial loops is a recurrence along the inner, with the rows across the vector lanes.
/// The first steps, which read beyond an edge, run as the plain loop.
bool run_as_recurrences(PlanBuilder& builder, const Statement& statement, const std::vector<Loop>& serial,
                        const std::vector<Row>& rows, const std::vector<IndexId>& independent) {
  const Program& program = builder.program;
  Sizes& sizes = builder.request.sizes;
  const IndexId outer = serial[0].index;
  const Steps all = sizes.steps(serial[0]);
  if (builder.can_fail() || iterations(builder, rows) < builder.tuning.across_rows ||
      all.count <= builder.tuning.edge_steps || builder.count(serial[1].index) < 4 * builder.tuning.across_rows)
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
  for (sizes.narrow(outer, rest);
       all.count - rest.count < builder.tuning.edge_steps && !all_of(uses_in(program, statement), stays_inside);)
    sizes.narrow(outer, rest = {rest.at(1), rest.step, rest.count - 1});
  builder.stepping = {outer, rest};
  const auto recurrence = recurrence_to_plan(builder, {&statement}, serial[1], {statement.array});
  builder.stepping.reset();
  sizes.narrow(outer, std::nullopt);
  if (!recurrence) return false;

  if (rest.count < all.count) {
    launch_for_each(builder, {outer, {all.start, all.step, all.count - rest.count}},
                    [&] { plan_as_written(builder, statement, independent); });
  }
  sizes.narrow(outer, rest);
  launch_for_each(builder, {outer, rest}, [&] { plan_recurrence(builder, {&statement}, *recurrence); });
  sizes.narrow(outer, std::nullopt);
  return true;
}

/// Finds parallel work inside a serial loop.
bool run_nested(PlanBuilder& builder, const Statement& statement, const std::vector<IndexId>& independent) {
  const std::vector<Row> rows = find_rows(builder.program, builder.request.sizes, {&statement});
  const std::vector<Loop> serial = serial_loops(statement, rows, independent);
  if (serial.size() < 2) return false;
  const bool fast = builder.tuning.plain == 0;
  if (fast && plan_cooperative_loop(builder, {&statement}, serial[0], rows)) return true;
  if (builder.stepping) return false;
  if (run_by_steps(builder, statement, serial)) return true;
  if (!fast || serial.size() != 2 || rows.size() + 2 != statement.loops.size()) return false;
  return (!builder.is_gpu() && run_as_recurrences(builder, statement, serial, rows, independent)) ||
         plan_wavefront(builder, statement, serial[0], serial[1], rows);
}

}  // namespace

void plan_as_written(PlanBuilder& builder, const Statement& statement, const std::vector<IndexId>& independent) {
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  for (const Loop& loop : statement.loops) {
    if (!builder.stepping || builder.stepping->index != loop.index)
      lowering.add_axis(loop, !contains(independent, loop.index));
  }
  lowering.begin(Role::run);
  lowering.iterate(statement);
  schedule_loop(builder, nest, "");
}

void plan_plain_loop(PlanBuilder& builder, const Statement& statement, std::vector<IndexId> independent) {
  if (independent.size() < statement.loops.size()) {
    for (const IndexId index : independent_indices(builder.program, statement, {}, &builder.request.sizes)) {
      if (!contains(independent, index)) independent.push_back(index);
    }
  }
  if (!run_nested(builder, statement, independent)) plan_as_written(builder, statement, independent);
}

}  // namespace ricci
