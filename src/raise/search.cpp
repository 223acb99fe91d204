#include "raise/search.hpp"

#include "raise/branches.hpp"
#include "raise/dependences.hpp"
#include "raise/liveness.hpp"

namespace ricci {
namespace {

constexpr std::int64_t growth = 16;

/// Whether the statement can be evaluated ahead, for steps that the loop may never take.
bool can_run_ahead(TreeBuilder& builder, const Control& loop, const Statement& test) {
  const Program& program = builder.program;
  const auto is_unsafe = [&](const Expr& expr) {
    return expr.as<Foreign>() || (expr.as<Reduce>() && !all_of(expr.as<Reduce>()->indices, [&](IndexId index) {
                                    return program.has_formula_range(index);
                                  }));
  };
  if (program.exprs.any_under(test.value, is_unsafe)) return false;
  const Surroundings none;
  const Dependences dependences(builder, loop, none, {});
  return all_of(dependences.touches(), [&](const Touch& touch) {
    return touch.statement != &test || touch.writes || dependences.sees_old_values(touch);
  });
}

}  // namespace

std::optional<Items> as_search(TreeBuilder& builder, Control loop, const Arrays& live,
                               const std::function<Items(Control, const Arrays& live)>& raise_loop) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  if (!program.is_fixed(loop.index) || has_loop_blocks(loop.body)) return std::nullopt;
  const Steps steps = builder.sizes.steps(loop.index);
  if (steps.count < builder.tuning.host_items || !builder.can_afford(steps.count)) return std::nullopt;

  const ArrayId flag = loop.condition.value().array;
  loop.body.insert(loop.body.begin(), builder.assignment(first_statement(loop.body), flag, {}, program.always));
  convert_branches(builder, loop, live, false);
  const auto is_test = [&](const Item& item) { return item.statement() && item.statement()->array == flag; };
  if (std::ranges::count_if(loop.body, is_test) != 1) return std::nullopt;
  Statement& in_loop = *std::ranges::find_if(loop.body, is_test)->statement();
  if (!can_run_ahead(builder, loop, in_loop)) return std::nullopt;
  const Statement test = in_loop;

  // The test stays in the loop for its faults alone.
  in_loop.array = builder.add_scalar("check", DType::boolean);
  loop.condition.reset();
  Arrays needed = live_after_step(builder, loop, live);
  needed.insert(flag);
  Items made;
  for (std::int64_t first = 0, length = builder.tuning.first_search; first < steps.count;
       first += length, length *= growth) {
    if (length == 0 || length > (steps.count - first) / 2) length = steps.count - first;
    Control part = loop;
    builder.reindex(part,
                    {exprs.given(steps.at(first)), exprs.given(steps.at(first + length)), exprs.given(steps.step)});
    const ExprId position = builder.position_of(part.index);
    const ExprId goes_on = builder.safe(substitute(program, test.value, {{loop.index, exprs.index(part.index)}}));
    const ExprId found = reduce_over(program, Reducer::min, {part.index},
                                     exprs.select(goes_on, exprs.given(length), position), program.always, test.span);
    Items stage;
    const ExprId last = builder.hold(test, found, stage);
    change_statements(part.body, [&](Statement& statement) {
      builder.restrict(statement, exprs.apply(Op::less_equal, position, last));
    });
    append(stage, raise_loop(std::move(part), needed));
    stage.emplace_back(builder.assignment(test, flag, {}, exprs.apply(Op::equal, last, exprs.given(length))));
    append(made, builder.branch(first == 0 ? program.always : builder.load(flag, {}), std::move(stage)));
  }
  return made;
}

}  // namespace ricci
