#include "graph/hazards.hpp"

namespace ricci {

std::vector<Hazard> hazards_of(const PlanBuilder& builder, const Statement& statement) {
  const Program& program = builder.program;
  std::vector<Hazard> hazards;
  std::map<IndexId, ExprId> binders;
  const auto add = [&](std::optional<ExprId> expr, const std::vector<ExprId>& tested, const Use& use) {
    Hazard hazard{expr, {}, use.guards, {}, {}};
    for (std::size_t axis = 0; axis < tested.size(); ++axis) {
      if (!builder.request.binding.is_proved({statement.origin, expr, axis})) hazard.causes.push_back(tested[axis]);
    }
    if (hazard.causes.empty()) return;
    for (const IndexId index : use.within) {
      hazard.causes.insert(hazard.causes.end(),
                           {program.indices[index].range.start, program.indices[index].range.stop});
      if (!contains(hazard.within, binders.at(index))) hazard.within.push_back(binders.at(index));
      if (!hazard.probed.empty() || program[binders.at(index)].as<Reduce>()->is_probe) hazard.probed.push_back(index);
    }
    hazards.push_back(std::move(hazard));
  };
  for (const Use& use : uses_in(program, statement)) {
    const Expr& expr = program[use.expr];
    for (const IndexId index : expr.as<Reduce>() ? expr.as<Reduce>()->indices : std::vector<IndexId>{})
      binders[index] = use.expr;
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

std::vector<Loop> loops_around(const Program& program, const Statement& statement, const Hazard& hazard) {
  std::vector<Loop> loops = statement.loops;
  for (const ExprId reduction : hazard.within) {
    for (const IndexId index : program[reduction].as<Reduce>()->indices) loops.push_back({index});
  }
  loops.resize(loops.size() - hazard.probed.size());
  return loops;
}

std::vector<Loop> deciding_loops(const Program& program, const Statement& statement, std::span<const Hazard> hazards) {
  std::vector<Loop> loops = loops_around(program, statement, hazards[0]);
  std::erase_if(loops, [&](const Loop& loop) {
    const auto depends = [&](ExprId id) { return contains(program[id].free, loop.index); };
    return program.is_fixed(loop.index) && !program.indices[loop.index].steps_block &&
           !any_of(hazards, [&](const Hazard& hazard) { return any_of(hazard.causes, depends); });
  });
  return loops;
}

bool can_fail(const PlanBuilder& builder, const Region& region) {
  return builder.reads == Reads::as_written && any_of(region, [&](const Statement* statement) {
           return builder.request.binding.can_fail[statement->origin];
         });
}

bool has_varying_ranges(const Program& program, const Region& region, bool may_probe) {
  const auto is_ragged = [&](const Use& use) {
    const auto* const reduce = program[use.expr].as<Reduce>();
    return reduce && !all_of(reduce->indices, [&](IndexId index) {
             return program.is_fixed(index) || (may_probe && reduce->is_probe && index == reduce->indices[0]);
           });
  };
  return any_of(region, [&](const Statement* statement) { return any_of(uses_in(program, *statement), is_ragged); });
}

bool has_early_faults(const PlanBuilder& builder, const Region& region, bool may_probe) {
  const auto is_late = [&](const Hazard& hazard) {
    return any_of(hazard.causes, [&](ExprId id) { return reads_targets(builder.program, region, id); });
  };
  const auto fails_late = [&](const Statement* statement) { return any_of(hazards_of(builder, *statement), is_late); };
  return !can_fail(builder, region) ||
         (!any_of(region, fails_late) && !has_varying_ranges(builder.program, region, may_probe));
}

}  // namespace ricci
