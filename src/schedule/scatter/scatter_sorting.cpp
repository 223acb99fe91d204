#include "graph/hazards.hpp"
#include "schedule/recurrence/own_steps.hpp"
#include "schedule/scatter/scatters.hpp"
#include "schedule/scatter/sorted_steps.hpp"

namespace ricci {

bool scatter_by_sorting(PlanBuilder& builder, const Statement& statement, const Scatter& scatter) {
  Program& program = builder.program;
  Exprs& exprs = program.exprs;
  if (!has_early_faults(builder, {&statement}) || has_varying_ranges(program, {&statement})) return false;
  check_first(builder, statement);

  const bool filters_early = !exprs.reads(statement.filter, statement.array);
  KeyedSteps steps{statement.loops, statement.subscripts, builder.request.sizes.shape(statement.array),
                   filters_early ? statement.filter : program.always};
  ExprId next = filters_early ? statement.value : exprs.select(statement.filter, statement.value, scatter.old[0]);
  if (!scatter.old.empty()) {
    const bool folds = scatter.fold && builder.request.options.regroup && may_reorder(builder, statement, scatter);
    const DType type = folds ? wide_total(exprs[next].type) : exprs[next].type;
    const ExprId state = new_held(builder, type, {});
    next = folds ? exprs.apply(scatter.fold->op, state, exprs.convert(scatter.fold->item, type))
                 : changing_loads(program, [&](ExprId /*original*/, ExprId load) {
                     return exprs[load].as<Load>()->array == statement.array ? state : load;
                   })(next);
    next = builder.terms.only_if(steps.has_bin, next);
    steps.step.held = {{state, exprs.convert(scatter.old[0], type)}};
    steps.step.edge.next = {next};
  }
  steps.step.stores = {{statement.array, statement.subscripts, true}};
  steps.step.edge.stored = {next};
  plan_sorted_steps(builder, steps);
  return true;
}

}  // namespace ricci
