#include "gradient/borders.hpp"

#include "gradient/updates.hpp"
#include "ir/dependence.hpp"
#include "ir/tree.hpp"

namespace ricci {
namespace {

/// The statement over the whole of this axis, whatever it writes of that.
Statement along_all_of(GradientBuilder& builder, Statement statement, std::size_t axis) {
  std::erase_if(statement.loops,
                [&](const Loop& loop) { return contains(builder.exprs[statement.subscripts[axis]].free, loop.index); });
  statement.loops.push_back({builder.add_index(builder.sizes.extent(statement.array, axis))});
  statement.subscripts[axis] = builder.exprs.index(statement.loops.back().index);
  return statement;
}

/// The first step's value, with the index in place of its number where the later steps read the same arrays by that.
/// What flows back to those is then one sum for each step.
ExprId like_later_steps(GradientBuilder& builder, ExprId start, ExprId later, IndexId step, std::int64_t first) {
  Exprs& exprs = builder.exprs;
  std::set<std::pair<ArrayId, std::size_t>> axes;
  exprs.for_each_under(later, [&](const Expr& expr) {
    for (std::size_t axis = 0; expr.as<Load>() && axis < expr.operands.size(); ++axis) {
      const auto form = builder.sizes.affine(expr.operands[axis]);
      if (form && form->constant == 0 && form->coefficients == std::map<IndexId, std::int64_t>{{step, 1}})
        axes.emplace(expr.as<Load>()->array, axis);
    }
  });
  return changing_loads(builder.program, [&](ExprId /*original*/, ExprId id) {
    const Expr& load = exprs[id];
    std::vector<ExprId> element = load.operands;
    for (std::size_t axis = 0; axis < element.size(); ++axis) {
      if (axes.contains({load.as<Load>()->array, axis}) && exprs[element[axis]].uniform() &&
          builder.sizes.integer(element[axis]) == first)
        element[axis] = exprs.index(step);
    }
    return exprs.make(load.node, load.type, element, load.span);
  })(start);
}

/// None unless the border is the step just before the recurrence's first along that axis.
std::optional<Statement> with_border(GradientBuilder& builder, const Statement& recurrence, const Statement& border,
                                     std::size_t axis) {
  Exprs& exprs = builder.exprs;
  const auto form = builder.sizes.affine(recurrence.subscripts[axis]);
  if (!form || form->coefficients.size() != 1 || form->coefficients.begin()->second != 1 ||
      !exprs[border.subscripts[axis]].uniform() || !builder.fills_target(along_all_of(builder, recurrence, axis)) ||
      !builder.fills_target(along_all_of(builder, border, axis)))
    return std::nullopt;
  const IndexId old = form->coefficients.begin()->first;
  const auto place = std::ranges::find(recurrence.loops, old, &Loop::index) - recurrence.loops.begin();
  const Steps steps = builder.program.is_fixed(old) ? builder.sizes.steps(recurrence.loops[place]) : Steps{};
  const std::int64_t first = builder.sizes.integer(border.subscripts[axis]);
  if (steps.count < 2 || std::abs(steps.step) != 1 || first != steps.start + form->constant - steps.step)
    return std::nullopt;

  const std::int64_t least = std::min(first, first + steps.step * steps.count);
  const IndexId step = builder.add_index(builder.program.indices[old].name,
                                         {exprs.given(least), exprs.given(least + steps.count + 1), exprs.integer(1)});
  const ExprId now = exprs.index(step);
  Statement whole = recurrence;
  whole.loops[place] = {step, steps.step < 0};
  Substitution(builder.program, {{old, exprs.apply(Op::subtract, now, exprs.given(form->constant))}})
      .change_parts(whole);
  whole.subscripts[axis] = now;
  Values values;
  for (std::size_t other = 0; other < whole.subscripts.size(); ++other) {
    if (other != axis) values[exprs[border.subscripts[other]].free[0]] = whole.subscripts[other];
  }
  const ExprId is_later =
      steps.step > 0 ? exprs.apply(Op::less, exprs.given(first), now) : exprs.apply(Op::less, now, exprs.given(first));
  const ExprId start = substitute(builder.program, border.value, values);
  whole.value = exprs.select(is_later, whole.value, like_later_steps(builder, start, whole.value, step, first));
  return whole;
}

/// The position of the statement that has last written the recurrence's array, if it could as well run with it.
std::optional<std::size_t> border_of(const Program& program, const std::vector<Statement>& statements, std::size_t k) {
  const ArrayId array = statements[k].array;
  std::set<ArrayId> written = {array};
  for (; k-- > 0 && !reads(program, statements[k], array); written.insert(statements[k].array)) {
    if (statements[k].array != array) continue;
    return !statements[k].block && !intersect(arrays_read(program, Items{statements[k]}), written) ? std::optional(k)
                                                                                                   : std::nullopt;
  }
  return std::nullopt;
}

/// Whether its history is no larger than an argument, and its rows are independent. It then needs no checkpoints, and
/// the sums over its steps join a scan more easily if they test no index.
bool is_plain_scan(GradientBuilder& builder, const Statement& recurrence) {
  const Program& program = builder.program;
  const auto is_as_large = [&](ArrayId array) {
    return program.arrays[array].argument &&
           builder.sizes.element_count(array) >= builder.sizes.element_count(recurrence.array);
  };
  return any_of(program.arrays.ids(), is_as_large) &&
         independent_indices(program, recurrence, {}, &builder.sizes).size() + 1 == recurrence.loops.size();
}

}  // namespace

void join_borders(GradientBuilder& builder, std::vector<Statement>& statements) {
  const Program& program = builder.program;
  for (std::size_t k = 0; k < statements.size(); ++k) {
    const Statement& recurrence = statements[k];
    if (recurrence.block || reads_elsewhere(program, recurrence).empty()) continue;
    const auto border = border_of(program, statements, k);
    if (!border || is_plain_scan(builder, recurrence) || update_to_undo(builder, recurrence).kind != UpdateKind::recurs)
      continue;
    for (std::size_t axis = 0; axis < recurrence.subscripts.size(); ++axis) {
      auto whole = with_border(builder, recurrence, statements[*border], axis);
      if (!whole || update_to_undo(builder, *whole).kind != UpdateKind::recurs) continue;
      statements[k] = std::move(*whole);
      statements.erase(statements.begin() + static_cast<std::ptrdiff_t>(*border));
      k -= 2;  // it may have another
      break;
    }
  }
}

}  // namespace ricci
