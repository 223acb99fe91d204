// Scatters with a loop whose range differs from row to row.

#include "graph/contraction_axes.hpp"
#include "lower/lowering.hpp"
#include "schedule/pointwise/pointwise.hpp"
#include "schedule/pointwise/schedule.hpp"
#include "schedule/scatter/scatter.hpp"

namespace ricci {
namespace {

/// The conditions at the start of a filter that do not depend on these indices.
ExprId filter_before(const Program& program, ExprId filter, const std::vector<IndexId>& indices) {
  while (depends_on(program[filter], indices)) {
    const Expr& expr = program[filter];
    filter = expr.as<Select>() && program.exprs.is_false(expr.operands[2]) ? expr.operands[0] : program.always;
  }
  return filter;
}

}  // namespace

void plan_ragged_scatter(PlanBuilder& builder, const Statement& statement, const Form& form) {
  const Program& program = builder.program;
  std::vector<IndexId> ragged;
  for (const Loop& loop : statement.loops) {
    if (program.is_ragged(loop.index)) ragged.push_back(loop.index);
  }
  const auto* const scatter = std::get_if<Scatter>(&form.kind);
  const Options& options = builder.request.options;
  const auto follows_data = [&](IndexId index) {
    return !program[program.indices[index].range.start].formula || !program[program.indices[index].range.stop].formula;
  };
  const bool is_atomic = builder.is_gpu() && scatter && scatter->fold && scatter->fold->op == Op::add &&
                         options.regroup && !options.deterministic &&
                         bytes_of(program.arrays[statement.array].type) >= 4 &&
                         (scatter->collides_by_data || any_of(ragged, follows_data));

  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  for (const Loop& loop : statement.loops) {
    if (!contains(ragged, loop.index)) lowering.add_axis(loop, !is_atomic && !contains(form.independent, loop.index));
  }
  const std::function<void(std::size_t)> run_from = [&](std::size_t depth) {
    if (depth == ragged.size()) return is_atomic ? lowering.add_atomically(statement) : lowering.iterate(statement);
    lowering.run_through(ragged[depth], program.indices[ragged[depth]].range,
                         [&](Reg /*position*/) { run_from(depth + 1); });
  };
  if (!is_atomic)
    builder.plan.obstacles.emplace(builder.statement, Obstacle{"its ranges may overlap, and are added in order"});
  lowering.begin(Role::run);
  lowering.only_if(filter_before(program, statement.filter, ragged), [&] { run_from(0); });
  schedule_loop(builder, nest, "add along each range");
  if (builder.can_fail()) builder.await_faults();
}

}  // namespace ricci
