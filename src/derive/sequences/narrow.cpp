#include "derive/sequences/narrow.hpp"

#include "ir/extremes.hpp"
#include "ir/sequences.hpp"

namespace ricci::sequences {
namespace {

bool moves_a_position(const Program& program, const Statement& statement, IndexId index) {
  return program.exprs.any_under(statement.value, [&](const Expr& expr) {
    return is_read(expr) && contains(program[expr.operands.back()].free, index) &&
           !contains(rows_of(program, expr), index);
  });
}

/// Of the subscripts along one axis of the target, in all other statements. None if any of those writes it.
std::optional<Interval> hull_of_reads(ProgramBuilder& builder, const Items& tree, const Statement& statement,
                                      std::size_t axis) {
  std::optional<Interval> hull;
  for (const Touch& touch : touches_of(builder.program, tree)) {
    if (touch.array != statement.array || (touch.statement == &statement && touch.writes)) continue;
    const auto own = bounds_of(builder.program, builder.sizes, touch.subscripts[axis]);
    if (touch.writes || touch.statement == &statement || !own) return std::nullopt;
    hull = {std::min(hull.value_or(*own).low, own->low), std::max(hull.value_or(*own).high, own->high)};
  }
  return hull;
}

void narrow(ProgramBuilder& builder, Items& tree, Statement& statement, std::size_t axis) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  const auto* const value = exprs[statement.subscripts[axis]].as<IndexValue>();
  std::vector<std::int64_t> shape = builder.sizes.shape(statement.array);
  if (!value || !program.is_fixed(value->index) || builder.sizes.steps(value->index) != Steps{0, 1, shape[axis]} ||
      !moves_a_position(program, statement, value->index))
    return;
  const auto hull = hull_of_reads(builder, tree, statement, axis);
  if (!hull || hull->low < 0 || hull->high >= shape[axis] || hull->high - hull->low + 1 == shape[axis]) return;

  shape[axis] = hull->high - hull->low + 1;
  const ArrayId whole = statement.array;
  const ArrayId part = builder.add_array(program.arrays[whole].name, program.arrays[whole].type, shape);
  const IndexId index = builder.add_index(program.indices[value->index].name, exprs.range_to(exprs.given(shape[axis])));
  std::ranges::find(statement.loops, value->index, &Loop::index)->index = index;
  Substitution(program, {{value->index, exprs.apply(Op::add, exprs.index(index), exprs.given(hull->low))}})
      .change_parts(statement);
  statement.array = part;
  statement.subscripts[axis] = exprs.index(index);
  Rewrite moved = changing_loads(program, [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = exprs[id];
    if (expr.as<Load>()->array != whole) return id;
    std::vector<ExprId> subscripts = expr.operands;
    subscripts[axis] = exprs.apply(Op::subtract, subscripts[axis], exprs.given(hull->low));
    return exprs.make(Load{part, {}, expr.as<Load>()->covered}, expr.type, std::move(subscripts), expr.span);
  });
  rewrite(program, tree, moved);
}

}  // namespace

void narrow_named_sequences(ProgramBuilder& builder, Items& tree, const std::vector<bool>& can_fail) {
  const Program& program = builder.program;
  for (auto item = tree.rbegin(); item != tree.rend(); ++item) {
    Statement* const statement = item->statement();
    if (!statement || can_fail[statement->origin] || program.arrays[statement->array].argument ||
        contains(program.results, statement->array) || program.has_ragged_loop(*statement))
      continue;
    for (std::size_t axis = 0; axis < statement->subscripts.size(); ++axis) narrow(builder, tree, *statement, axis);
  }
}

}  // namespace ricci::sequences
