#include "plan/lowering.hpp"
#include "plan/scatters.hpp"

namespace ricci {

DType wide_total(DType type) { return is_inexact(type) ? widest(kind_of(type)) : type; }

bool multiplies_floats(const Program& program, const Scatter& scatter) {
  return scatter.fold && scatter.fold->op == Op::multiply && is_inexact(program[scatter.fold->item].type);
}

bool scatter_by_owning(Draft& draft, const Statement& statement) {
  const BufferId target = draft.buffers[statement.array];
  const std::int64_t tasks = draft.request.target.multiprocessors;
  const std::int64_t bytes = draft.size(target) * bytes_of(draft.plan.buffers[target].type);
  // Every thread reads every subscript, which pays only where the bins miss the cache.
  if (tasks == 1 || bytes < draft.tuning.private_bytes ||
      iterations(draft, statement.loops) < 2 * draft.tuning.task_items || !has_early_faults(draft, {&statement}))
    return false;
  check_first(draft, statement);
  Nest nest(draft.request, draft.plan);
  Lowering lowering(draft, nest, true);
  for (const Loop& loop : statement.loops) lowering.add_axis(loop, true);
  lowering.begin(Role::run);
  lowering.at_target(statement, draft.plan.buffers[target].strides,
                     [&](Reg bin) { nest.emit(Code::deliver, DType::boolean, {bin}); });
  lowering.begin(Role::update);
  lowering.iterate(statement);
  nest.arrange(true);
  draft.add(nest.launch(Skeleton::owned, {Word::constant(tasks)}, tasks), "");
  return true;
}

bool plan_scatter(Draft& draft, const Statement& statement, const Scatter& scatter, bool protect) {
  const Program& program = draft.program;
  const BufferId target = draft.buffers[statement.array];
  const DType stored = draft.plan.buffers[target].type;
  if (draft.size(target) == 0) return false;
  const bool rounds = scatter.fold && is_inexact(stored) && scatter.fold->op == Op::add;
  const bool may_reorder = rounds         ? draft.request.options.regroup
                           : scatter.fold ? !multiplies_floats(program, scatter)
                                          : scatter.old.empty();
  if (may_reorder && scatter_by_folding(draft, statement, scatter, protect)) return true;
  if (!all_of(statement.loops, [&](const Loop& loop) { return program.is_fixed(loop.index); })) return false;

  const std::vector<Row> rows = find_rows(program, draft.request.sizes, {&statement});
  const std::int64_t updates = iterations(draft, statement.loops);
  const std::int64_t in_order = updates / iterations(draft, rows);
  // The plain loop would hold all of a half target in float32, and its float32 totals would stall.
  const bool widens = is_half(stored) && !scatter.old.empty() && draft.size(target) > updates;
  const bool stalls = rounds && may_reorder && component_of(computed(stored)) == DType::float32 && in_order > 1 << 24;
  const bool starves =
      draft.is_gpu() && in_order > draft.tuning.sort_items && iterations(draft, rows) < draft.tuning.chain_rows;
  if ((widens || stalls || starves) && scatter_by_sorting(draft, statement, scatter)) return true;
  return !draft.is_gpu() && rows.empty() && (!is_half(stored) || scatter.old.empty()) &&
         scatter_by_owning(draft, statement);
}

}  // namespace ricci
