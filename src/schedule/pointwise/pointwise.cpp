// Maps and reductions.

#include "schedule/pointwise/pointwise.hpp"

#include "graph/contraction_axes.hpp"
#include "graph/reductions.hpp"
#include "graph/simplify.hpp"
#include "lower/border.hpp"
#include "schedule/contraction/contraction.hpp"
#include "schedule/pointwise/schedule.hpp"

namespace ricci {
namespace {

/// The reduction that the statement's kernel is built around.
std::optional<ExprId> main_reduction(const PlanBuilder& builder, const Statement& statement) {
  std::optional<ExprId> main;
  for (const Use& use : uses_in(builder.program, statement)) {
    const Expr& expr = builder.program[use.expr];
    if (!expr.as<Reduce>() || !use.guards.empty() || !use.within.empty() || builder.hoisted.contains(use.expr))
      continue;
    const bool repeats = any_of(statement.loops, [&](const Loop& loop) {
      return builder.count(loop.index) > 1 && !contains(expr.free, loop.index);
    });
    if (!repeats && suits_tiles(builder, expr, builder.tuning.reduce_items)) main = use.expr;
  }
  return main;
}

}  // namespace

void plan_assignment(PlanBuilder& builder, const Assignment& assignment) {
  const Statement& statement = assignment.statement;
  const Ahead ahead{[&](const auto& kept) { hoist_reductions(builder, statement, kept, assignment.speculative); },
                    [&](const auto&... part) { return store_ahead(builder, statement, part...); }};
  if (plan_products(builder, assignment, ahead) || plan_rows(builder, assignment)) return;
  const std::optional<ExprId> main = main_reduction(builder, statement);
  if (main && plan_tiles(builder, assignment, *main, ahead)) return;
  const bool reduces = main && suits_skeleton(builder, builder.program[*main], 1);
  ahead.hoist(reduces ? std::vector{*main} : std::vector<ExprId>{});
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest, assignment.speculative);
  for (const Loop& loop : statement.loops) lowering.add_axis({loop.index}, false);
  if (reduces) lowering.reduce_in_skeleton(*main);
  add_store(nest, lowering, assignment);
  if (!reduces) {
    if (!lower_with_border(builder, nest, lowering, statement)) lowering.add_function(Role::value, statement.value);
    return schedule_map(builder, nest, assignment.purpose);
  }
  if (const auto index = index_of_gathered_rows(builder, builder.program[*main])) lowering.gather_packs_along(*index);
  lowering.begin(Role::run);
  lowering.deliver(*main);
  lowering.add_function(Role::finish, statement.value, {*main});
  schedule_reduce(builder, nest, assignment.purpose);
}

bool plan_pointwise(PlanBuilder& builder, const Statement& statement) {
  const bool regrouped = statement.value != builder.program.statements[builder.statement].value &&
                         is_inexact(builder.program[statement.value].type);
  if (!builder.program.exprs.is_true(statement.filter) || !has_plain_target(builder, statement) ||
      (regrouped && !builder.request.options.regroup))
    return false;
  if (!main_reduction(builder, statement) && plan_ragged(builder, statement)) return true;
  const BufferId buffer = builder.buffers[statement.array];
  plan_assignment(builder,
                  {simplify(builder, statement), {buffer, builder.offset_of(buffer, statement.subscripts).value()}});
  return true;
}

}  // namespace ricci
