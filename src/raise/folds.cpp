#include "raise/folds.hpp"

#include "classify/update.hpp"
#include "ir/arithmetic.hpp"
#include "ir/dependence.hpp"
#include "raise/simplify.hpp"

namespace ricci {
namespace {

std::optional<Reducer> reducer_for(TreeBuilder& builder, Op op, DType type) {
  const bool is_flag = type == DType::boolean;
  if (op == Op::max || op == Op::bit_or)
    return is_flag ? std::optional(Reducer::any) : op == Op::max ? std::optional(Reducer::max) : std::nullopt;
  if (op == Op::min || op == Op::bit_and)
    return is_flag ? std::optional(Reducer::all) : op == Op::min ? std::optional(Reducer::min) : std::nullopt;
  if ((op != Op::add && op != Op::multiply) || !builder.may_reorder(op, type)) return std::nullopt;
  return op == Op::add ? Reducer::sum : Reducer::prod;
}

ExprId reduce_along(TreeBuilder& builder, Reduce reduce, IndexId loop, ExprId item, ExprId filter, Span span) {
  Program& program = builder.program;
  reduce.indices = {loop};
  const Expr& inner = program[item];
  if (inner.as<Reduce>() && inner.as<Reduce>()->reducer == reduce.reducer && !gives_index(reduce.reducer) &&
      inner.as<Reduce>()->continues == reduce.continues && program.exprs.is_true(filter) && program.is_fixed(loop) &&
      program.are_fixed(inner.as<Reduce>()->indices)) {
    append(reduce.indices, inner.as<Reduce>()->indices);
    item = inner.operands[0];
    filter = inner.operands[1];
  }
  return reduce_over(program, std::move(reduce), item, filter, span);
}

/// A write of a value that does not read the element, where some conditions hold.
struct Overwrite {
  Guards guards;
  ExprId value;
};

Overwrite as_overwrite(TreeBuilder& builder, const Statement& statement) {
  const ExprId old = builder.old_value(statement);
  Overwrite made{builder.guards_of(statement.filter), statement.value};
  while (builder.program[made.value].as<Select>()) {
    const std::vector<ExprId>& operands = builder.program[made.value].operands;
    if (operands[1] != old && operands[2] != old) break;
    const bool truth = operands[2] == old;
    for (const Guard& guard : builder.guards_of(truth ? operands[0] : builder.negation(operands[0])))
      made.guards.push_back(guard);
    made.value = operands[truth ? 1 : 2];
  }
  return made;
}

bool can_leave_loop(TreeBuilder& builder, const Statement& statement, IndexId loop) {
  const Program& program = builder.program;
  const auto is_steady = [&](const Loop& own) {
    const Range& range = program.indices[own.index].range;
    return program.has_formula_range(own.index) && !depends_on(program[range.start], {loop}) &&
           !depends_on(program[range.stop], {loop});
  };
  return has_steady_target(program, statement, loop) && all_of(statement.loops, is_steady) &&
         reads_elsewhere(program, statement).empty() &&
         independent_indices(program, statement, {}, &builder.sizes).size() == statement.loops.size();
}

/// The statement in one step, if the condition holds there.
Statement at_step(TreeBuilder& builder, Statement statement, ExprId value, ExprId condition, IndexId loop,
                  ExprId step) {
  statement.value = value;
  statement.filter = condition;
  Substitution(builder.program, {{loop, step}})(statement);
  return statement;
}

/// A value that a reduction has found, as one that a prover knows to be in the loop's range, if that is not empty.
ExprId clamped(TreeBuilder& builder, IndexId loop, ExprId value) {
  Exprs& exprs = builder.exprs;
  const Range range = builder.program.indices[loop].range;
  const bool rises = builder.sizes.integer(range.step) > 0;
  return exprs.apply(Op::min, exprs.apply(Op::max, value, rises ? range.start : exprs.last(range)),
                     rises ? exprs.last(range) : range.start);
}

std::optional<Items> last_write(TreeBuilder& builder, const Statement& statement, IndexId loop) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  const auto [guards, value] = as_overwrite(builder, statement);
  const ExprId condition = builder.all_of(guards);
  Statement unguarded = statement;
  unguarded.value = value;
  unguarded.filter = condition;
  if (reads(program, unguarded, statement.array)) return std::nullopt;
  if (!depends_on(program[value], {loop}) && statement.loops.empty()) {
    unguarded.filter = reduce_along(builder, {Reducer::any, {}}, loop, condition, program.always, statement.span);
    return Items{unguarded};
  }
  const auto is_in_value = [&](const Use& hazard) {
    return !exprs.any_under(condition, [&](const Expr& expr) { return &expr == &program[hazard.expr]; });
  };
  if (any_of(builder.hazards_in(unguarded), is_in_value)) return std::nullopt;
  const Range range = program.indices[loop].range;
  if (!depends_on(program[condition], {loop}))
    return Items{
        at_step(builder, statement, value, exprs.both(builder.is_not_empty(loop), condition), loop, exprs.last(range))};
  if (depends_on(program[condition], indices_of(statement.loops))) return std::nullopt;
  Items made;
  const ExprId position = exprs.select(condition, builder.position_of(loop), exprs.integer(-1));
  const ExprId last = builder.hold(
      statement, reduce_along(builder, {Reducer::max, {}}, loop, position, program.always, statement.span), made);
  made.emplace_back(at_step(builder, statement, value, exprs.apply(Op::less_equal, exprs.integer(0), last), loop,
                            clamped(builder, loop, builder.value_at(loop, last))));
  return made;
}

/// Finds one `if v > best:` that has more to it than `best = v`.
class Contest {
 public:
  Contest(TreeBuilder& builder, Control& loop)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.exprs),
        loop_(loop),
        written_(arrays_written(loop.body)) {}

  std::optional<Items> take(std::size_t position) {
    const Statement* const best = loop_.body[position].statement();
    if (!best || !best->loops.empty() || !has_steady_target(program_, *best, loop_.index)) return std::nullopt;
    const Overwrite own = as_overwrite(builder_, *best);
    const ExprId old = builder_.old_value(*best);
    const auto test = std::ranges::find_if(own.guards, [&](const Guard& guard) {
      const Expr& expr = program_[guard.condition];
      return guard.truth && (expr.is(Op::less) || expr.is(Op::less_equal)) && contains(expr.operands, old) &&
             contains(expr.operands, own.value);
    });
    if (test == own.guards.end() || is_carried(own.value)) return std::nullopt;
    Guards others(own.guards.begin(), test);
    const ExprId later = builder_.all_of({test + 1, own.guards.end()});
    others.insert(others.end(), test + 1, own.guards.end());
    if (is_carried(builder_.all_of(others)) ||
        builder_.may_fail(builder_.assignment(*best, best->array, best->subscripts, later)))
      return std::nullopt;
    const auto members = members_of(position, builder_.all_of(own.guards));
    if (members.size() < 2) return std::nullopt;

    Items made;
    const ExprId step = winner(*best, program_[test->condition], own.value, others, made);
    const ExprId wins =
        builder_.hold(*best,
                      substitute(program_, exprs_.both(builder_.is_not_empty(loop_.index), builder_.all_of(own.guards)),
                                 {{loop_.index, step}}),
                      made);
    for (const std::size_t k : members) {
      const Statement& member = *loop_.body[k].statement();
      made.emplace_back(at_step(builder_, member, as_overwrite(builder_, member).value, wins, loop_.index, step));
    }
    for (auto k = members.rbegin(); k != members.rend(); ++k)
      loop_.body.erase(loop_.body.begin() + static_cast<std::ptrdiff_t>(*k));
    return made;
  }

 private:
  [[nodiscard]] bool is_carried(ExprId id) const { return intersect(arrays_read(program_, id), written_); }

  /// The statements under the condition, up to the one that changes it. None if any other item has to do with them.
  std::vector<std::size_t> members_of(std::size_t best, ExprId condition) {
    std::vector<std::size_t> members;
    Arrays targets;
    for (std::size_t k = 0; k <= best; ++k) {
      const Statement* const statement = loop_.body[k].statement();
      if (!statement || condition_of(builder_, *statement) != condition) continue;
      Statement value = *statement;
      value.value = as_overwrite(builder_, *statement).value;
      value.filter = program_.always;
      if (!can_leave_loop(builder_, *statement, loop_.index) || is_carried(value.value) ||
          (k != best && builder_.may_fail(value)))
        return {};
      members.push_back(k);
      targets.insert(statement->array);
    }
    for (std::size_t k = 0; k < loop_.body.size(); ++k) {
      const std::span item(&loop_.body[k], 1);
      if (!contains(members, k) &&
          (intersect(arrays_read(program_, item), targets) || intersect(arrays_written(item), targets)))
        return {};
    }
    return members;
  }

  /// The last step whose value beats those before it, if any does.
  ExprId winner(const Statement& best, const Expr& test, ExprId value, Guards guards, Items& made) {
    const bool rises = test.operands[1] == value;
    const Reducer reducer = rises ? Reducer::argmax : Reducer::argmin;
    const DType type = program_[value].type;
    if (is_inexact(type)) guards.push_back({exprs_.apply(Op::isnan, value), false});
    ExprId found{};
    if (test.is(Op::less)) {
      const ExprId item =
          exprs_.select(builder_.all_of(guards), value, exprs_.literal(neutral(rises ? Op::max : Op::min, type), type));
      found = reduce_along(builder_, {reducer, {}}, loop_.index, item, program_.always, best.span);
    } else {
      const IndexId back = program_.add_twin(loop_.index, exprs_.reversed(program_.indices[loop_.index].range), false);
      Substitution backwards(program_, {{loop_.index, exprs_.index(back)}});
      found = make_reduce(program_, {reducer, {back}}, backwards(value), backwards(builder_.all_of(guards)), best.span);
    }
    return clamped(builder_, loop_.index, builder_.hold(best, found, made));
  }

  TreeBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  Control& loop_;
  Arrays written_;
};

/// `if x[i] > x[at]: at = i` gets a number for `x[at]`, and so is a contest. Returns what gives that its first value.
Items name_the_best(TreeBuilder& builder, Control& loop) {
  Program& program = builder.program;
  const Statement* const at = loop.body.size() == 1 ? loop.body[0].statement() : nullptr;
  if (!at || !at->loops.empty() || !builder.is_scalar(at->array)) return {};
  const auto [guards, position] = as_overwrite(builder, *at);
  if (guards.size() != 1 || !guards[0].truth || !program[position].formula) return {};
  const Expr& test = program[guards[0].condition];
  if (!test.is(Op::less) && !test.is(Op::less_equal)) return {};
  const bool rises = builder.exprs.reads(test.operands[0], at->array);
  const ExprId best = test.operands[rises ? 0 : 1];
  const ExprId item = test.operands[rises ? 1 : 0];
  if (depends_on(program[best], {loop.index}) || builder.exprs.reads(item, at->array)) return {};
  const ExprId old = builder.old_value(*at);
  Statement update = builder.assignment(*at, builder.add_scalar("best", program[best].type), {},
                                        simplified(builder, replacing(program, {{old, position}})(best)));
  drop_needless_wraps(builder, update);
  if (update.value != item) return {};
  Statement start = builder.assignment(*at, update.array, {}, best);
  start.filter = builder.is_not_empty(loop.index);
  const ExprId kept = builder.old_value(update);
  const ExprId wins = builder.exprs.apply(test.as<Apply>()->op, rises ? kept : item, rises ? item : kept);
  update.value = builder.exprs.select(wins, item, kept);
  loop.body = {builder.assignment(*at, at->array, {}, builder.exprs.select(wins, position, old)), update};
  return {start};
}

}  // namespace

bool has_steady_target(const Program& program, const Statement& statement, IndexId loop) {
  return all_of(statement.subscripts,
                [&](ExprId id) { return program[id].formula && !depends_on(program[id], {loop}); });
}

ExprId condition_of(TreeBuilder& builder, const Statement& statement) {
  return builder.all_of(as_overwrite(builder, statement).guards);
}

Statement with_loop(TreeBuilder& builder, Statement statement, IndexId loop) {
  statement.loops.insert(statement.loops.begin(), {loop});
  statement.must_not_collide = false;
  Substitution{builder.program}(statement);
  return statement;
}

std::optional<Items> as_reduction(TreeBuilder& builder, const Statement& statement, IndexId loop) {
  Program& program = builder.program;
  const ExprId old = builder.old_value(statement);
  Statement target = statement;
  target.value = target.filter = program.always;
  const bool always_writes =
      program.exprs.is_true(statement.filter) && program.exprs.is_true(builder.is_not_empty(loop));
  if (!can_leave_loop(builder, statement, loop) || (!always_writes && builder.may_fail(target))) return std::nullopt;
  const auto fold = builder.own_fold(statement);
  const auto reducer = fold ? reducer_for(builder, fold->op, program[old].type) : std::nullopt;
  if (!reducer) return last_write(builder, statement, loop);
  const ExprId total = reduce_along(builder, {*reducer, {}, reducer == Reducer::sum}, loop, fold->item,
                                    statement.filter, statement.span);
  target.value = program.exprs.apply(fold->op, old, total);
  return Items{target};
}

Items take_contests(TreeBuilder& builder, Control& loop) {
  Items made = name_the_best(builder, loop);
  for (std::size_t k = 0; k < loop.body.size(); ++k) {
    if (auto contest = Contest(builder, loop).take(k)) {
      append(made, std::move(*contest));
      k = 0;
    }
  }
  return made;
}

}  // namespace ricci
