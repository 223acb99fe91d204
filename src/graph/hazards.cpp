#include "graph/hazards.hpp"

namespace ricci {

std::vector<Hazard> hazards_of(const PlanBuilder& builder, const Statement& statement, std::size_t position) {
  const Program& program = builder.program;
  std::vector<Hazard> hazards;
  const auto add = [&](std::optional<ExprId> expr, const std::vector<ExprId>& tested, const Use& use) {
    Hazard hazard{expr, {}, use.guards};
    for (std::size_t axis = 0; axis < tested.size(); ++axis) {
      if (!builder.request.binding.is_proved({position, expr, axis})) hazard.causes.push_back(tested[axis]);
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

bool can_fail(const PlanBuilder& builder, const Region& region) {
  return any_of(region, [&](const Statement* statement) {
    return builder.request.binding.can_fail[builder.position_of(*statement)];
  });
}

bool has_early_faults(const PlanBuilder& builder, const Region& region) {
  const Program& program = builder.program;
  const auto is_late = [&](const Hazard& hazard) {
    return any_of(hazard.causes, [&](ExprId id) { return reads_targets(program, region, id); });
  };
  // Without its checks, a range from bad data could be endless.
  const auto is_ragged = [&](const Use& use) {
    const auto* const reduce = program[use.expr].as<Reduce>();
    return reduce && !all_of(reduce->indices, [&](IndexId index) { return program.is_fixed(index); });
  };
  return !can_fail(builder, region) || !any_of(region, [&](const Statement* statement) {
    return any_of(hazards_of(builder, *statement, builder.position_of(*statement)), is_late) ||
           any_of(uses_in(program, *statement), is_ragged);
  });
}

}  // namespace ricci
