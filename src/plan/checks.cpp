// Finding a statement's faults before it writes anything.

#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {
namespace {

/// Something that a statement checks as it runs, with all that decides whether it fails.
struct Hazard {
  std::optional<ExprId> expr;  ///< none for the target
  std::vector<ExprId> causes;
  std::vector<Guard> guards;
};

std::vector<Hazard> hazards_of(const Draft& draft, const Statement& statement, std::size_t position) {
  const Program& program = draft.program;
  std::vector<Hazard> hazards;
  const auto add = [&](std::optional<ExprId> expr, const std::vector<ExprId>& tested, const Use& use) {
    Hazard hazard{expr, {}, use.guards};
    for (std::size_t axis = 0; axis < tested.size(); ++axis) {
      if (!draft.request.binding.is_proved({position, expr, axis})) hazard.causes.push_back(tested[axis]);
    }
    if (hazard.causes.empty()) return;
    for (const IndexId index : use.within)
      hazard.causes.insert(hazard.causes.end(),
                           {program.indices[index].range.start, program.indices[index].range.stop});
    hazards.push_back(std::move(hazard));
  };
  for (const Use& use : uses_in(program, statement)) {
    const Expr& expr = program[use.expr];
    if (expr.as<Load>() && !expr.as<Load>()->covered) add(use.expr, expr.operands, use);
    if (expr.as<Require>()) add(use.expr, {expr.operands[0]}, use);
  }
  // A load of the element that nothing guards has made the target's own check already.
  const bool is_checked = any_of(hazards, [&](const Hazard& hazard) {
    const Expr& expr = program[hazard.expr.value()];
    return hazard.guards.empty() && expr.as<Load>() && expr.as<Load>()->array == statement.array &&
           expr.operands == statement.subscripts;
  });
  if (!is_checked) add(std::nullopt, statement.subscripts, {statement.filter, {{statement.filter, true}}, {}});
  for (Hazard& hazard : hazards) {
    for (const Guard& guard : hazard.guards) hazard.causes.push_back(guard.condition);
  }
  return hazards;
}

}  // namespace

bool can_fail(const Draft& draft, const Region& region) {
  return any_of(region, [&](const Statement* statement) {
    return draft.request.binding.can_fail[draft.position_of(*statement)];
  });
}

bool has_early_faults(const Draft& draft, const Region& region) {
  const Program& program = draft.program;
  const auto is_late = [&](const Hazard& hazard) {
    return any_of(hazard.causes, [&](ExprId id) { return reads_targets(program, region, id); });
  };
  // Without its checks, a range from bad data could be endless.
  const auto is_ragged = [&](const Use& use) {
    const auto* const reduce = program[use.expr].as<Reduce>();
    return reduce && !all_of(reduce->indices, [&](IndexId index) { return program.is_fixed(index); });
  };
  return !can_fail(draft, region) || !any_of(region, [&](const Statement* statement) {
    return any_of(hazards_of(draft, *statement, draft.position_of(*statement)), is_late) ||
           any_of(uses_in(program, *statement), is_ragged);
  });
}

void plan_checks(Draft& draft, const Statement& statement) {
  const std::vector<Hazard> hazards = hazards_of(draft, statement, draft.statement);
  Nest nest(draft.request, draft.plan);
  Lowering lowering(draft, nest);
  // Where an index decides nothing, the first fault is at its first value.
  std::vector<Loop> idle;
  for (const Loop& loop : statement.loops) {
    const bool decides = any_of(hazards, [&](const Hazard& hazard) {
      return any_of(hazard.causes, [&](ExprId id) { return contains(draft.program[id].free, loop.index); });
    });
    const bool is_idle =
        !decides && draft.program.is_fixed(loop.index) && !draft.program.indices[loop.index].steps_block;
    is_idle ? idle.push_back(loop) : lowering.add_axis(loop, false);
  }
  lowering.begin(Role::run);
  for (const Loop& loop : idle) lowering.bind(loop, nest.size(0));
  lowering.iterate(statement, false);
  nest.arrange(false);

  const Tuning& tuning = draft.tuning;
  std::int64_t share = std::max<std::int64_t>(1, 4 * tuning.task_items / nest.weight());
  std::int64_t tasks = ceil_div(nest.outer_count(), share);
  if (draft.is_gpu()) {
    nest.routine.shape.threads = static_cast<int>(tuning.threads);
    nest.vectorize(tuning.reduce_packs);
    share = nest.pack_count(nest.outer_count());
    tasks = ceil_div(share, tuning.threads * nest.routine.shape.packs);
  }
  draft.add(nest.launch(Skeleton::check, {Word::constant(share)}, tasks), "");
}

void check_first(Draft& draft, const Statement& statement) {
  if (!draft.can_fail()) return;
  plan_checks(draft, statement);
  draft.await_faults();
}

}  // namespace ricci
