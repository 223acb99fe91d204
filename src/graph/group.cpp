#include "graph/group.hpp"

#include <unordered_set>

#include "graph/chain.hpp"
#include "graph/extents.hpp"
#include "graph/races.hpp"
#include "graph/reverse_sweep.hpp"
#include "ir/contents.hpp"
#include "ir/verify.hpp"

namespace ricci {

std::vector<ExprId> loads_of(const Program& program, std::span<const Statement> statements) {
  std::vector<ExprId> pending;
  for (const Statement& statement : statements) {
    for (const ExprId part : parts_of(program, statement)) pending.push_back(part);
  }
  std::vector<ExprId> loads;
  std::unordered_set<ExprId> seen;
  while (!pending.empty()) {
    const ExprId id = pending.back();
    const Expr& expr = program[id];
    pending.pop_back();
    if (expr.formula || !seen.insert(id).second) continue;
    if (expr.as<Load>()) loads.push_back(id);
    pending.insert(pending.end(), expr.operands.begin(), expr.operands.end());
  }
  std::sort(loads.begin(), loads.end());
  return loads;
}

Scope whole_call(const PlanBuilder& builder) {
  Scope scope;
  for (const ArrayId array : builder.program.arrays.ids()) {
    if (builder.is_visible(array)) scope.filled.insert(array);
  }
  scope.live = scope.filled;
  scope.live.insert(builder.program.results.begin(), builder.program.results.end());
  return scope;
}

Effects effects_of(const PlanBuilder& builder, const Group& group) {
  if (group.sweep) return group.sweep->effects;
  if (group.chain) return effects_of(builder, *group.chain, group.statements);
  Effects effects;
  const auto add = [&](std::span<const Statement> statements) {
    for (const ExprId id : loads_of(builder.program, statements))
      effects.reads.insert(builder.memory_of(builder.program[id].as<Load>()->array));
    for (const Statement& statement : statements) {
      if (group.kind != Group::Kind::check) effects.writes.insert(statement.array);
    }
  };
  add(group.statements);
  for (const ArrayId array : group.tree ? arrays_read(builder.program, {&*group.tree, 1}) : std::set<ArrayId>{})
    effects.reads.insert(builder.memory_of(array));
  if (group.fold) add({&*group.fold, 1});
  add(group.column_sums);
  return effects;
}

Region region_of(const std::vector<Statement>& statements) {
  Region region;
  for (const Statement& statement : statements) region.push_back(&statement);
  return region;
}

Statement together(Program& program, std::span<const Statement> statements) {
  Statement all = *std::ranges::max_element(statements, {}, [](const Statement& one) { return one.loops.size(); });
  std::vector<ExprId> values;
  for (const Statement& statement : statements) values.push_back(statement.value);
  all.value = program.exprs.make(Sequence{}, program[values.back()].type, values);
  return all;
}

Form form_of(PlanBuilder& builder, const Statement& statement) {
  const Statement& checked = builder.program.statements[statement.origin];
  const bool is_same = statement.array == checked.array && statement.value == checked.value &&
                       statement.filter == checked.filter && statement.subscripts == checked.subscripts &&
                       std::ranges::equal(statement.loops, checked.loops, {}, &Loop::index, &Loop::index);
  return is_same ? builder.request.forms.forms[statement.origin] : classify(builder.program, statement);
}

bool is_nest(PlanBuilder& builder, const Statement& statement, const Pointwise& pointwise) {
  const Statement& own = pointwise.statement;
  const bool is_regrouped = own.value != statement.value && is_inexact(builder.program[own.value].type);
  return builder.program.exprs.is_true(own.filter) && has_plain_target(builder, own) &&
         (!is_regrouped || builder.request.options.regroup);
}

std::optional<Statement> as_nest(PlanBuilder& builder, const Statement& statement, const Form& form) {
  const auto* const pointwise = std::get_if<Pointwise>(&form.kind);
  if (!pointwise || !is_nest(builder, statement, *pointwise)) return std::nullopt;
  Statement nest = pointwise->statement;
  nest.origin = statement.origin;
  Values values;
  std::erase_if(nest.loops, [&](Loop& loop) {
    const Steps steps = builder.request.sizes.steps(loop.index);
    if (steps.count == 1) values[loop.index] = builder.program.exprs.given(steps.start);
    return steps.count == 1;
  });
  for (Loop& loop : nest.loops) loop.backward = false;
  Substitution(builder.program, std::move(values)).change_parts(nest);
  return nest;
}

bool may_reorder(const PlanBuilder& builder, const Statement& statement, const Scatter& scatter) {
  if (!scatter.fold) return scatter.old.empty();
  if (!is_inexact(builder.program.arrays[statement.array].type)) return true;
  // In another order, products could overflow where the loop's do not.
  return scatter.fold->op == Op::add ? builder.request.options.regroup : scatter.fold->op != Op::multiply;
}

bool has_long_reduction(const PlanBuilder& builder, const Group& group, std::optional<std::int64_t> items) {
  const auto is_long = [&](const Expr& expr) {
    return expr.as<Reduce>() && fixed_count(builder, expr.as<Reduce>()->indices).value_or(INT64_MAX) >=
                                    items.value_or(builder.tuning.reduce_items);
  };
  return any_of(group.statements,
                [&](const Statement& statement) { return any_in(builder.program, statement, is_long); });
}

bool has_no_races(PlanBuilder& builder, const Group& nest) {
  if (nest.statements.size() == 1 && nest.swapped.empty()) return true;
  const auto raced = raced_arrays(builder, nest.statements);
  return raced && std::ranges::includes(nest.swapped, *raced);
}

void verify(PlanBuilder& builder, const Group& group, std::string_view pass) {
  for (const Statement& statement : group.statements) {
    const bool has_time = !group.time || contains(indices_of(statement.loops), group.time->index);
    verify(builder.program, statement, pass, has_time ? std::nullopt : std::optional(group.time->index));
  }
  if (group.chain) verify(builder, *group.chain, pass);
  if (group.kind == Group::Kind::nest && !has_no_races(builder, group))
    throw InternalError(concat("after the pass ", pass, ", one point of a group touches what another writes"));
}

}  // namespace ricci
