#include "fuse/early_checks.hpp"

#include "graph/extents.hpp"
#include "graph/hazards.hpp"
#include "graph/shape.hpp"

namespace ricci {

bool can_check_ahead(PlanBuilder& builder, const Statement& statement) {
  const Program& program = builder.program;
  const auto is_steady = [&](const Hazard& hazard) {
    return !any_of(hazard.causes, [&](ExprId cause) {
      // A test for an empty reduction stops at the first item, so what it reduces costs little.
      const bool stops = program[cause].as<Reduce>() && program[cause].type == DType::boolean;
      return program.exprs.any_under(cause, [&](const Expr& expr) {
        return expr.as<Foreign>() ||
               (expr.as<Reduce>() && expr.type != DType::boolean && (!stops || is_inexact(expr.type)) &&
                fixed_count(builder, expr.as<Reduce>()->indices) >= builder.tuning.reduce_items);
      });
    });
  };
  const Reads before = std::exchange(builder.reads, Reads::as_written);
  const bool is_early = has_early_faults(builder, {&statement}, true);
  builder.reads = before;
  return is_early && !statement.block && !program.has_ragged_loop(statement) &&
         work_of(builder, statement) >= static_cast<double>(builder.tuning.special_work) &&
         all_of(hazards_of(builder, statement), is_steady);
}

bool gains_by_early_check(PlanBuilder& builder, const Statement& statement, const Form& form) {
  const double work = work_of(builder, statement);
  const auto is_rare = [&](const Hazard& hazard) {
    const std::int64_t checks = iterations(builder, deciding_loops(builder.program, statement, {&hazard, 1}));
    return static_cast<double>(checks) * static_cast<double>(builder.tuning.early_check_work) <= work;
  };
  if (all_of(hazards_of(builder, statement), is_rare)) return true;
  const auto nest = as_nest(builder, statement, form);
  if (!nest)
    return std::holds_alternative<Recurrent>(form.kind) || !loose_reductions(builder, {&statement, 1}, nullptr).empty();
  const Shape shape = shape_of(builder, {&*nest, 1}).value();
  return (shape.kind != Shape::Kind::map && shape.kind != Shape::Kind::reduce) || shape.passes.size() > 1 ||
         shape.is_guarded || !loose_reductions(builder, {&*nest, 1}, &shape).empty();
}

Group check_of(PlanBuilder& builder, const Statement& statement) {
  Group check{
      .kind = Group::Kind::check, .reads = Reads::as_written, .origin = statement.origin, .written = {statement}};
  for (const Hazard& hazard : hazards_of(builder, statement)) {
    Statement& part = check.statements.emplace_back(statement);
    part.loops = deciding_loops(builder.program, statement, {&hazard, 1});
    for (const IndexId index : hazard.probed) part.loops.push_back({index});
    part.subscripts.clear();
    part.filter = builder.program.always;
    part.value = builder.program.exprs.make(Sequence{}, builder.program[hazard.causes.back()].type, hazard.causes);
    // A guard may hold the very reduction whose items these loops run through.
    Substitution{builder.program}(part);
  }
  return check;
}

Statement without_probes(Program& program, Statement statement) {
  Rewrite(program, [&](ExprId id) {
    const auto* const reduce = program[id].as<Reduce>();
    return reduce && reduce->is_probe ? std::optional(program.exprs.literal(false, program[id].type)) : std::nullopt;
  })(statement);
  return statement;
}

}  // namespace ricci
