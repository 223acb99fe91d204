// Maps and reductions.

#include "plan/pointwise.hpp"

#include "plan/sides.hpp"

namespace ricci {
namespace {

/// The reduction that the statement's kernel is built around.
std::optional<ExprId> main_reduction(const Draft& draft, const Statement& statement) {
  std::optional<ExprId> main;
  for (const Use& use : uses_in(draft.program, statement)) {
    const Expr& expr = draft.program[use.expr];
    if (!expr.as<Reduce>() || !use.guards.empty() || !use.within.empty() || draft.hoisted.contains(use.expr)) continue;
    const bool repeats = any_of(statement.loops, [&](const Loop& loop) {
      return draft.count(loop.index) > 1 && !contains(expr.free, loop.index);
    });
    if (!repeats && suits_tiles(draft, expr, draft.tuning.reduce_items)) main = use.expr;
  }
  return main;
}

}  // namespace

std::int64_t iterations(const Draft& draft, const std::vector<Loop>& loops) {
  std::vector<std::int64_t> counts;
  for (const Loop& loop : loops) counts.push_back(draft.count(loop.index));
  return saturating_product(counts);
}

std::int64_t iterations(const Draft& draft, const std::vector<Row>& rows) {
  std::vector<Loop> loops;
  for (const Row& row : rows) loops.push_back({row[0]});
  return iterations(draft, loops);
}

bool has_plain_target(Draft& draft, const Statement& statement) {
  const std::vector<std::int64_t>& shape = draft.request.binding.shapes[statement.array];
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!draft.request.sizes.always_within(statement.subscripts[axis], shape[axis])) return false;
  }
  return all_of(statement.loops, [&](const Loop& loop) { return draft.program.is_fixed(loop.index); });
}

std::optional<std::int64_t> fixed_count(const Draft& draft, const std::vector<IndexId>& indices) {
  std::vector<Loop> loops;
  for (const IndexId index : indices) {
    if (!draft.program.is_fixed(index)) return std::nullopt;
    loops.push_back({index});
  }
  return iterations(draft, loops);
}

bool suits_tiles(const Draft& draft, const Expr& expr, std::int64_t items) {
  const Reduce& reduce = *expr.as<Reduce>();
  const bool exact = !is_inexact(expr.type) || needs_items(reduce.reducer);
  return (exact || draft.request.options.regroup) &&
         fixed_count(draft, reduce.indices) >= std::max<std::int64_t>(items, 1);
}

bool suits_skeleton(const Draft& draft, const Expr& expr, std::int64_t items) {
  return suits_tiles(draft, expr, items) && !draft.program.is_in_order(*expr.as<Reduce>());
}

bool needs_order(const Program& program, const Expr& reduction) {
  return is_float_product(reduction) || program.is_in_order(*reduction.as<Reduce>());
}

std::optional<IndexId> index_of_gathered_rows(const Draft& draft, const Expr& reduction) {
  const Program& program = draft.program;
  const std::vector<IndexId>& indices = reduction.as<Reduce>()->indices;
  const std::int64_t count = draft.count(indices[0]);
  if (!draft.is_gpu() || indices.size() > 1 || !program.is_fixed(indices[0]) || count % 4 != 0 ||
      draft.request.sizes.steps(indices[0]) != Steps{0, 1, count})
    return std::nullopt;
  const bool gathers = program.exprs.any_under(reduction.operands[0], [&](const Expr& load) {
    return load.as<Load>() && load.operands.size() > 1 && !program[load.operands[0]].formula &&
           program[load.operands.back()].as<IndexValue>() && program[load.operands.back()].free == indices &&
           draft.plan.buffers[draft.buffers[load.as<Load>()->array]].strides.back() == 1;
  });
  return gathers ? std::optional(indices[0]) : std::nullopt;
}

void set_target(Nest& nest, const Lowering& lowering, const Assignment& assignment) {
  nest.set_target(lowering.place_of(assignment.target.buffer, assignment.target.offset).value());
}

std::vector<IndexId> outputs_by_stride(const Assignment& assignment) {
  std::vector<IndexId> outputs;
  for (const Loop& loop : assignment.statement.loops) outputs.push_back(loop.index);
  return by_stride(std::move(outputs), assignment.target.offset);
}

void plan_assignment(Draft& draft, const Assignment& assignment) {
  if (plan_products(draft, assignment) || plan_rows(draft, assignment)) return;
  const Statement& statement = assignment.statement;
  const std::optional<ExprId> main = main_reduction(draft, statement);
  if (main && plan_tiles(draft, assignment, *main)) return;
  const bool reduces = main && suits_skeleton(draft, draft.program[*main], 1);
  hoist_reductions(draft, statement, reduces ? std::vector{*main} : std::vector<ExprId>{}, assignment.speculative);
  Nest nest(draft.request, draft.plan);
  Lowering lowering(draft, nest, assignment.speculative);
  for (const Loop& loop : statement.loops) lowering.add_axis({loop.index}, false);
  if (reduces) lowering.reduce_in_skeleton(*main);
  set_target(nest, lowering, assignment);
  if (!reduces) {
    if (!lower_with_border(draft, nest, lowering, statement)) lowering.add_function(Role::value, statement.value);
    return schedule_map(draft, nest, assignment.purpose);
  }
  if (const auto index = index_of_gathered_rows(draft, draft.program[*main])) lowering.gather_packs_along(*index);
  lowering.begin(Role::run);
  lowering.deliver(*main);
  lowering.add_function(Role::finish, statement.value, {*main});
  schedule_reduce(draft, nest, assignment.purpose);
}

bool plan_pointwise(Draft& draft, const Statement& statement) {
  const bool regrouped = statement.value != draft.program.statements[draft.statement].value &&
                         is_inexact(draft.program[statement.value].type);
  if (!draft.program.exprs.is_true(statement.filter) || !has_plain_target(draft, statement) ||
      (regrouped && !draft.request.options.regroup))
    return false;
  if (!main_reduction(draft, statement) && plan_ragged(draft, statement)) return true;
  const BufferId buffer = draft.buffers[statement.array];
  plan_assignment(draft, {simplify(draft, statement), {buffer, draft.offset_of(buffer, statement.subscripts).value()}});
  return true;
}

}  // namespace ricci
