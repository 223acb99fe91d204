#include "raise/induction.hpp"

#include <utility>

#include "classify/fold.hpp"
#include "ir/extremes.hpp"
#include "raise/propagate.hpp"

namespace ricci {
namespace {

/// A statement that adds the same to an integer at each step, and alone writes it.
struct Induction {
  std::size_t position;
  ArrayId array;
  ExprId step;
};

/// `steps` is a loop's body, or the branch that is all of that.
std::vector<Induction> inductions_in(TreeBuilder& builder, const Control& loop, const Items& steps) {
  std::map<ArrayId, int> writes;
  for_each_statement(loop.body, [&](const Statement& statement) { ++writes[statement.array]; });
  const Arrays written = arrays_written(loop.body);
  std::vector<Induction> found;
  for (std::size_t k = 0; k < steps.size(); ++k) {
    const Statement* const statement = steps[k].statement();
    if (!statement || !builder.is_scalar(statement->array) || !statement->loops.empty() ||
        writes[statement->array] > 1 || !is_integer(builder.program[statement->value].type) ||
        !builder.exprs.is_true(statement->filter))
      continue;
    const auto fold = find_fold(builder.exprs, statement->value, {builder.old_value(*statement)});
    if (fold && fold->op == Op::add && !contains(builder.program[fold->item].free, loop.index) &&
        !intersect(arrays_read(builder.program, fold->item), written) && !builder.has_reduction(fold->item) &&
        !builder.may_fail(*statement))
      found.push_back({k, statement->array, fold->item});
  }
  return found;
}

/// The conditions that `and` joins, however they are grouped.
void add_conjuncts(const Program& program, ExprId condition, std::vector<ExprId>& conjuncts) {
  const Expr& expr = program[condition];
  if (!expr.as<Select>() || !program.exprs.is_false(expr.operands[2])) return conjuncts.push_back(condition);
  add_conjuncts(program, expr.operands[0], conjuncts);
  add_conjuncts(program, expr.operands[1], conjuncts);
}

/// The first value of the counter for which the comparison fails, if it moves towards that.
std::optional<ExprId> stop_of(TreeBuilder& builder, ExprId comparison, ExprId counter, std::int64_t step) {
  const Expr& test = builder.program[comparison];
  if ((!test.is(Op::less) && !test.is(Op::less_equal)) || test.operands[step > 0 ? 0 : 1] != counter)
    return std::nullopt;
  const ExprId limit = test.operands[step > 0 ? 1 : 0];
  if (test.is(Op::less)) return limit;
  const auto bounds = bounds_of(builder.program, builder.sizes, limit);
  return bounds ? std::optional(builder.exprs.plus(limit, step > 0 ? 1 : -1)) : std::nullopt;
}

/// A `while` is a flag for its condition, a branch with its body, and one that ends it.
void bound_while(TreeBuilder& builder, Control& loop, Items& before) {
  Program& program = builder.program;
  Items& body = loop.body;
  if (body.size() != 3 || !body[0].statement() || !are_alternatives(body[1], body[2])) return;
  Statement& test = *body[0].statement();
  const Items& ending = body[2].control()->body;
  if (body[1].control()->condition != Flag{test.array} || ending.size() != 1 || !ending[0].statement() ||
      ending[0].statement()->array != loop.condition.value().array ||
      !program.exprs.is_false(ending[0].statement()->value))
    return;
  std::vector<ExprId> conjuncts;
  add_conjuncts(program, test.value, conjuncts);
  for (const Induction& induction : inductions_in(builder, loop, body[1].control()->body)) {
    const ExprId counter = builder.load(induction.array, {});
    const auto step = program.exprs.integer_of(induction.step);
    if (program[counter].type != DType::int64 || !step || *step == 0 || std::abs(*step) >> 31 != 0) continue;
    for (std::size_t k = 0; k < conjuncts.size(); ++k) {
      const auto stop = stop_of(builder, conjuncts[k], counter, *step);
      if (!stop || contains(program[*stop].free, loop.index) ||
          intersect(arrays_read(program, *stop), arrays_written(body)) || (k > 0 && builder.may_fail(test)))
        continue;
      const Range range{builder.hold(test, counter, before), builder.hold(test, *stop, before), induction.step};
      conjuncts.erase(conjuncts.begin() + static_cast<std::ptrdiff_t>(k));
      test.value = builder.all(conjuncts);
      builder.reindex(loop, range);
      program.indices[loop.index].name = program.arrays[induction.array].name;
      return;
    }
  }
}

/// Returns the statements that give the integers their last values.
Items close_forms(TreeBuilder& builder, Control& loop) {
  Exprs& exprs = builder.exprs;
  Items after;
  while (true) {
    const std::vector<Induction> inductions = inductions_in(builder, loop, loop.body);
    if (inductions.empty()) return after;
    const auto [position, array, step] = inductions[0];
    const ExprId start = builder.load(array, {});
    const auto value_after = [&, step = step](ExprId steps) {
      return exprs.apply(Op::add, start, exprs.apply(Op::multiply, exprs.convert(steps, exprs[start].type), step));
    };
    const ExprId done = builder.position_of(loop.index);
    Rewrite earlier = replacing(builder.program, {{start, value_after(done)}});
    Rewrite later = replacing(builder.program, {{start, value_after(exprs.plus(done, 1))}});
    rewrite(builder.program, std::span(loop.body).first(position), earlier);
    rewrite(builder.program, std::span(loop.body).subspan(position + 1), later);
    // One that is found later may have a step that reads this one's first value.
    after.insert(after.begin(), builder.assignment(*loop.body[position].statement(), array, {},
                                                   value_after(builder.count_of(loop.index))));
    loop.body.erase(loop.body.begin() + static_cast<std::ptrdiff_t>(position));
  }
}

Items solve(TreeBuilder& builder, Items items, bool is_in_loop) {
  Items made;
  bool has_changed = false;
  for (Item& item : items) {
    Control* const control = item.control();
    if (control) control->body = solve(builder, std::move(control->body), is_in_loop || !control->is_branch);
    if (!control || control->is_branch) {
      made.push_back(std::move(item));
      continue;
    }
    if (builder.program.is_endless(control->index)) {
      bound_while(builder, *control, made);
      if (!builder.program.is_endless(control->index)) {
        has_changed = true;
        control->body = propagate(builder, std::move(control->body), true);
        if (!arrays_written(control->body).contains(control->condition.value().array)) control->condition.reset();
      }
    }
    Items after = control->condition ? Items{} : close_forms(builder, *control);
    has_changed = has_changed || !after.empty();
    made.push_back(std::move(item));
    append(made, std::move(after));
  }
  return has_changed && is_in_loop ? propagate(builder, std::move(made), true) : made;
}

}  // namespace

Items solve_inductions(TreeBuilder& builder, Items items) { return solve(builder, std::move(items), false); }

}  // namespace ricci
