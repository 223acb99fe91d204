#include "split/partials.hpp"

#include "ir/arithmetic.hpp"
#include "ir/uses.hpp"
#include "split/windows.hpp"

namespace ricci::split {
namespace {

bool cannot_fail(ProgramBuilder& builder, ExprId root) {
  return !builder.exprs.any_under(root, [&](const Expr& expr) {
    for (std::size_t axis = 0; expr.as<Load>() && axis < expr.operands.size(); ++axis) {
      if (!builder.sizes.always_within(expr.operands[axis], builder.sizes.extent(expr.as<Load>()->array, axis)))
        return true;
    }
    return expr.as<Require>() != nullptr || expr.as<Foreign>() != nullptr;
  });
}

/// The statement's loops, and those of the reductions around a use.
std::vector<IndexId> loops_around(const Statement& statement, const Use& use) {
  std::vector<IndexId> indices = indices_of(statement.loops);
  append(indices, use.within);
  return indices;
}

/// For which values of its free indices a reduction must be computed: where it is reached, unless it cannot fail.
ExprId needed_where(ProgramBuilder& builder, const Statement& statement, ExprId reduction) {
  Program& program = builder.program;
  if (cannot_fail(builder, reduction)) return program.always;
  ExprId anywhere = builder.exprs.boolean(false);
  for (const Use& use : uses_in(program, statement)) {
    if (use.expr != reduction) continue;
    std::vector<ExprId> tests;
    for (const auto& [condition, truth] : use.guards)
      tests.push_back(truth ? condition : builder.exprs.apply(Op::invert, condition));
    ExprId reached = builder.all(tests);
    const std::vector<IndexId> around = loops_around(statement, use);
    for (auto index = around.rbegin(); index != around.rend(); ++index) {
      const bool matters = contains(program[reached].free, *index) || !builder.sizes.always_runs(*index);
      if (matters && !contains(program[reduction].free, *index))
        reached = reduce_over(program, Reducer::any, {*index}, reached, program.always, statement.span);
    }
    anywhere = builder.exprs.either(anywhere, reached);
  }
  return anywhere;
}

/// Adds a statement like the step's own, which writes a new array.
ArrayId add_twin_target(ProgramBuilder& builder, Step& step, std::string_view what, ExprId value) {
  Statement twin = step.own.statements[0];
  twin.array = builder.add_array(concat(what, " ", builder.program.arrays[twin.array].name), builder.exprs[value].type,
                                 builder.sizes.shape(twin.array));
  twin.value = value;
  return step.own.statements.emplace_back(std::move(twin)).array;
}

/// The text for an operation on two values.
std::string spelled(Op op, std::string_view a, std::string_view b) {
  const std::string_view symbol = facts_of(op).symbol;
  return symbol.empty() ? concat(spelling_of(op), "(", a, ", ", b, ")") : concat(a, " ", symbol, " ", b);
}

}  // namespace

bool may_regroup(Op op, DType type, bool regroup) {
  return regroup || !is_inexact(type) || (op != Op::add && op != Op::multiply && op != Op::logaddexp);
}

std::vector<ExprId> movable_reductions(ProgramBuilder& builder, const Statement& statement, bool regroup) {
  const Program& program = builder.program;
  std::vector<ExprId> found;
  for (const Use& use : uses_in(program, statement)) {
    const Expr& expr = program[use.expr];
    if (expr.as<Reduce>() && is_fold(expr.as<Reduce>()->reducer) && !contains(found, use.expr) &&
        expr.free.size() <= max_rank && may_regroup(operation_of(expr.as<Reduce>()->reducer), expr.type, regroup) &&
        program.are_fixed(expr.free) && (!is_float_product(expr) || program.are_fixed(expr.as<Reduce>()->indices)) &&
        !program.exprs.reads(use.expr, statement.array) &&
        !program.exprs.reads(needed_where(builder, statement, use.expr), statement.array))
      found.push_back(use.expr);
  }
  return found;
}

Statement with_fixed_ranges(ProgramBuilder& builder, Statement statement) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  Windows whole(program, builder.sizes, Step{}, {});
  const auto can_widen = [&](IndexId index) {
    constexpr std::int64_t far = std::int64_t{1} << 56;
    const Range& range = program.indices[index].range;
    const auto [low, high] = whole.reach(exprs.index(index));
    return !program.is_fixed(index) && exprs[range.start].formula && exprs[range.stop].formula &&
           std::abs(builder.sizes.integer(range.step)) == 1 && low > -far && high < far;
  };
  Rewrite widened(program, nullptr, [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = exprs[id];
    const auto* const reduce = expr.as<Reduce>();
    if (!reduce || !is_fold(reduce->reducer) || !any_of(reduce->indices, can_widen)) return id;
    Substitution renamed = builder.substitution();
    std::vector<IndexId> twins;
    std::vector<ExprId> tests;
    for (const IndexId index : reduce->indices) {
      const Range range = range_of(expr, twins.size());
      if (!can_widen(index)) {
        twins.push_back(renamed.bind(index, range));
        continue;
      }
      const auto [low, high] = whole.reach(exprs.index(index));
      const bool rises = builder.sizes.integer(range.step) > 0;
      twins.push_back(
          renamed.bind(index, {exprs.given(rises ? low : high), exprs.given(rises ? high + 1 : low - 1), range.step}));
      tests.push_back(builder.within(renamed(range), exprs.index(twins.back())));
    }
    tests.push_back(renamed(expr.operands[1]));
    Reduce wide = *reduce;
    wide.indices = twins;
    return make_reduce(program, wide, renamed(expr.operands[0]), builder.all(tests), expr.span);
  });
  statement.value = widened(statement.value);
  statement.filter = widened(statement.filter);
  return statement;
}

Statement move_out(ProgramBuilder& builder, Statement& statement, ExprId reduction) {
  Program& program = builder.program;
  const Expr& expr = program[reduction];
  const std::vector<Use> uses = uses_in(program, statement);
  std::vector<IndexId> free = loops_around(
      statement, *std::find_if(uses.begin(), uses.end(), [&](const Use& use) { return use.expr == reduction; }));
  std::erase_if(free, [&](IndexId index) { return !contains(expr.free, index); });

  std::vector<std::int64_t> shape;
  std::vector<ExprId> element;
  for (const IndexId index : free) {
    shape.push_back(builder.sizes.steps(index).count);
    element.push_back(builder.position_of(index));
  }
  const ArrayId array = builder.add_array(to_string(program, reduction), expr.type, shape);
  Statement moved = builder.statement(array, element, reduction, free);
  moved.filter = needed_where(builder, statement, reduction);
  builder.substitution({}, Substitution::Renames::all)(moved);
  moved.must_not_collide = true;

  replacing(program, {{reduction, builder.load(array, element)}})(statement);
  return moved;
}

std::vector<Statement> as_updates(ProgramBuilder& builder, const Statement& statement) {
  const Expr& product = builder.exprs[statement.value];
  Statement start = statement;
  start.value = builder.number(1, product.type);
  start.filter = builder.program.always;
  Statement update = statement;
  append(update.loops, loops_over(product.as<Reduce>()->indices));
  update.value =
      builder.exprs.apply(Op::multiply, builder.load(statement.array, statement.subscripts), product.operands[0]);
  update.filter = builder.exprs.both(statement.filter, product.operands[1]);
  update.must_not_collide = false;
  builder.substitution({}, Substitution::Renames::all)(start);
  return {start, update};
}

void combine_reduction(ProgramBuilder& builder, Step& step) {
  Program& program = builder.program;
  const ArrayId array = step.own.statements[0].array;
  const Expr& expr = program[step.own.statements[0].value];
  const Reducer reducer = expr.as<Reduce>()->reducer;
  const Op op = operation_of(reducer);
  if (gives_index(reducer)) {
    const auto over_items = [&](Reducer other, ExprId body, ExprId filter) {
      return make_reduce(program, {other, expr.as<Reduce>()->indices}, body, filter, expr.span);
    };
    const ExprId best = over_items(op == Op::min ? Reducer::min : Reducer::max, expr.operands[0], expr.operands[1]);
    const ExprId found = over_items(Reducer::any, expr.operands[1], program.always);
    step.starts = {{array, std::int64_t{0}},
                   {add_twin_target(builder, step, "value at", best), false},
                   {add_twin_target(builder, step, "items in", found), false}};
    step.kind = Step::Kind::combined;
    step.joiner = concat("wins[i] = b2[i] and (not a2[i] or (not isnan(a1[i]) and (isnan(b1[i]) or b1[i] ",
                         op == Op::min ? "<" : ">", R"( a1[i])))
c0[i] = b0[i] if wins[i] else a0[i]
c1[i] = b1[i] if wins[i] else a1[i]
c2[i] = a2[i] or b2[i]
return c0, c1, c2)");
  } else {
    combine_fold(builder, step, op);
  }
  step.joins_old = false;
  step.description = concat("partial results of ", name_of(reducer), " are joined in a tree");
}

void combine_fold(ProgramBuilder& builder, Step& step, Op op) {
  const ArrayId array = step.own.statements[0].array;
  step.kind = Step::Kind::combined;
  step.starts = {{array, neutral(op, computed(builder.program.arrays[array].type))}};
  step.joins_old = true;
  step.joiner = concat("c0[i] = ", spelled(op, "a0[i]", "b0[i]"));
  step.description = concat("partial bins are joined by ", spelling_of(op), " in a tree");
}

void combine_last_writes(ProgramBuilder& builder, Step& step) {
  step.kind = Step::Kind::combined;
  step.starts = {{step.own.statements[0].array, false},
                 {add_twin_target(builder, step, "written in", builder.program.always), false}};
  step.joins_old = true;
  step.joiner = "c0[i] = b0[i] if b1[i] else a0[i]; c1[i] = a1[i] or b1[i]; return c0, c1";
  step.description = "partial bins are joined in a tree, in which the last write wins";
}

}  // namespace ricci::split
