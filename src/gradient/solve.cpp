#include "gradient/solve.hpp"
#include "derive/windows/window.hpp"
#include "ir/extremes.hpp"
#include "tuning/tuning.hpp"

namespace ricci {
namespace {

/// The multiple of the index that an expression holds, if the rest does not depend on it.
std::optional<std::int64_t> coefficient_of(GradientBuilder& builder, ExprId id, IndexId index, int depth = 0) {
  constexpr std::int64_t largest = std::int64_t{1} << 40;
  constexpr int deepest = 12;
  const Expr& expr = builder.exprs[id];
  if (!contains(expr.free, index)) return 0;
  if (expr.as<IndexValue>()) return 1;
  if (expr.type != DType::int64 || depth > deepest) return std::nullopt;
  const auto of = [&](ExprId operand) { return coefficient_of(builder, operand, index, depth + 1); };
  if (expr.as<Sequence>()) return of(expr.operands.back());
  if (!expr.is(Op::add) && !expr.is(Op::subtract) && !expr.is(Op::negate) && !expr.is(Op::multiply))
    return std::nullopt;
  const auto a = of(expr.operands.front());
  const auto b = of(expr.operands.back());
  if (!a || !b) return std::nullopt;
  if (!expr.is(Op::multiply)) return expr.is(Op::negate) ? -*a : expr.is(Op::add) ? *a + *b : *a - *b;
  const ExprId factor = expr.operands[builder.exprs[expr.operands[0]].uniform() ? 0 : 1];
  std::int64_t product = 0;
  if (!builder.exprs[factor].uniform() || __builtin_mul_overflow(*a + *b, builder.sizes.integer(factor), &product) ||
      product > largest || product < -largest)
    return std::nullopt;
  return product;
}

/// Applies a substitution to all of a flow. Ranges that it changes are empty unless `valid`.
void change(GradientBuilder& builder, Flow& flow, Substitution& substitution, ExprId valid) {
  std::stable_partition(flow.indices.begin(), flow.indices.end(),
                        [&](IndexId index) { return builder.program.is_fixed(index); });
  for (IndexId& index : flow.indices) {
    const Range old = builder.program.indices[index].range;
    if (substitution(old.start) == old.start && substitution(old.stop) == old.stop) continue;
    index = substitution.bind(index, old);
    Range range = builder.program.indices[index].range;
    for (ExprId* const bound : {&range.start, &range.stop}) *bound = builder.only_if(valid, *bound);
    builder.program.indices[index].range = range;
  }
  for (auto* const ids : {&flow.subscripts, &flow.guard}) {
    for (ExprId& id : *ids) id = substitution(id);
  }
  flow.value = substitution(flow.value);
}

struct Anchor {
  ExprId subscript;
  std::int64_t extent;
};

/// A subscript that is in bounds wherever the flow is reached, and can be solved for the index.
std::optional<Anchor> anchor_of(GradientBuilder& builder, const Flow& flow, ArrayId array,
                                const std::vector<ExprId>& subscripts, IndexId index) {
  std::vector<ExprId> pending;
  for (std::size_t axis = 0; axis < builder.program.arrays[array].shape.size(); ++axis) {
    if (can_solve(builder, flow, subscripts[axis], index))
      return Anchor{subscripts[axis], builder.sizes.extent(array, axis)};
    pending.push_back(subscripts[axis]);
  }
  for (std::set<ExprId> seen; !pending.empty();) {
    const ExprId id = pending.back();
    const Expr& expr = builder.exprs[id];
    pending.pop_back();
    if (!contains(expr.free, index) || !seen.insert(id).second) continue;
    if (expr.as<Apply>() || expr.as<Convert>()) append(pending, expr.operands);
    if (const auto found =
            expr.as<Load>() ? anchor_of(builder, flow, expr.as<Load>()->array, expr.operands, index) : std::nullopt)
      return found;
  }
  return std::nullopt;
}

/// The stretch of an axis that a ragged index covers, in terms of the indices around it.
struct Stretch {
  ExprId exists;
  ExprId low;
  ExprId high;
  bool is_window = false;  ///< it holds each element between its ends, and may share many with the next
};

/// The flow's indices that a stretch depends on, and those that their ranges do.
std::vector<IndexId> rows_of(GradientBuilder& builder, const Flow& flow, const Stretch& stretch) {
  std::vector<IndexId> needed = builder.exprs[builder.exprs.apply(Op::add, stretch.low, stretch.high)].free;
  std::vector<IndexId> rows;
  for (auto index = flow.indices.rbegin(); index != flow.indices.rend(); ++index) {
    if (!contains(needed, *index)) continue;
    rows.insert(rows.begin(), *index);
    const auto& outer = builder.exprs[builder.exprs.count(builder.program.indices[*index].range)].free;
    append(needed, outer);
  }
  return rows;
}

/// The range of `row` outside which no stretch holds `element`. It is exact where the stretches are in order.
Range rows_around(GradientBuilder& builder, const Stretch& stretch, IndexId row, std::vector<IndexId> others,
                  IndexId element) {
  Exprs& exprs = builder.exprs;
  const std::int64_t extent = builder.sizes.steps(element).count;
  const Range all = builder.program.indices[row].range;
  std::vector<std::int64_t> shape;
  std::vector<ExprId> subscripts;
  for (const IndexId index : others) {
    shape.push_back(builder.sizes.steps(index).count);
    subscripts.push_back(builder.position_of(index));
  }
  shape.push_back(extent);
  const auto at = [&](ExprId position) {
    std::vector whole = subscripts;
    whole.push_back(position);
    return whole;
  };
  const auto along = [&](IndexId index) {
    std::vector loops = others;
    loops.push_back(index);
    return loops;
  };
  // The last row that starts at or before each element, and the first that ends at or after it.
  const auto table = [&](Op op, ExprId none, ExprId end, ExprId value) {
    const ArrayId array = builder.add_array(op == Op::max ? "last row" : "first row", DType::int64, shape);
    builder.fill(array, [&](const auto& /*element*/) { return none; });
    const auto bin = at(exprs.apply(Op::min, exprs.apply(Op::max, end, exprs.integer(0)), exprs.given(extent - 1)));
    Statement marks = builder.statement(array, bin, exprs.apply(op, builder.load(array, bin), value), along(row));
    marks.filter = stretch.exists;
    builder.emit(marks);
    const IndexId next = builder.add_index(extent - 1);
    const auto own = at(exprs.plus(exprs.index(next), op == Op::max ? 1 : 0));
    const auto earlier = at(exprs.plus(exprs.index(next), op == Op::max ? 0 : 1));
    Statement spreads = builder.statement(
        array, own, exprs.apply(op, builder.load(array, earlier), builder.load(array, own)), along(next));
    spreads.loops.back().backward = op == Op::min;
    builder.emit(spreads);
    return builder.load(array, at(exprs.index(element)));
  };
  return {table(Op::min, all.stop, stretch.high, exprs.index(row)),
          table(Op::max, all.start, stretch.low, exprs.plus(exprs.index(row), 1)), all.step};
}

ExprId stored_sum(GradientBuilder& builder, const std::vector<IndexId>& indices, ExprId count, ExprId filter) {
  return builder.store(make_reduce(builder.program, {Reducer::sum, indices}, count, filter)).value();
}

/// Whether `visits` are many more than the stretches hold. They are summed over `visitors`.
ExprId is_wasteful(GradientBuilder& builder, const Flow& flow, const Stretch& stretch, ExprId visits,
                   const std::vector<IndexId>& visitors) {
  Exprs& exprs = builder.exprs;
  const ExprId length = exprs.plus(exprs.apply(Op::subtract, stretch.high, stretch.low), 1);
  const ExprId held = stored_sum(builder, rows_of(builder, flow, stretch), length, stretch.exists);
  return exprs.apply(Op::less, exprs.apply(Op::multiply, held, exprs.integer(budget::gradient_waste)),
                     stored_sum(builder, visitors, visits, builder.program.always));
}

/// Whether any of an axis's elements visits a row that does not hold it.
ExprId has_vain_visits(GradientBuilder& builder, const Flow& flow, const Stretch& stretch, ExprId visits,
                       std::int64_t extent) {
  Exprs& exprs = builder.exprs;
  const ExprId length =
      exprs.count({exprs.apply(Op::max, stretch.low, exprs.integer(0)),
                   exprs.plus(exprs.apply(Op::min, stretch.high, exprs.given(extent - 1)), 1), exprs.integer(1)});
  const ExprId held = stored_sum(builder, rows_of(builder, flow, stretch), length, stretch.exists);
  return exprs.apply(Op::less, held, stored_sum(builder, exprs[visits].free, visits, builder.program.always));
}

bool is_in_subscripts(const GradientBuilder& builder, const Flow& flow, IndexId index) {
  return any_of(flow.subscripts, [&](ExprId id) { return contains(builder.exprs[id].free, index); });
}

/// After a ragged index has become `element`, keeps each element from looking at every row. Returns whether it gives
/// up, or none if it cannot narrow them. The flow's first guard must be the one that `solve` has added.
std::optional<ExprId> narrow_rows(GradientBuilder& builder, Flow& flow, const Stretch& stretch, IndexId element,
                                  bool may_give_up) {
  std::vector<IndexId> outer = builder.exprs[builder.exprs.apply(Op::add, stretch.low, stretch.high)].free;
  std::erase(outer, builder.step());
  if (!all_of(outer, [&](IndexId index) { return builder.program.is_fixed(index) && contains(flow.indices, index); }) ||
      builder.sizes.steps(element).count == 0)
    return std::nullopt;
  std::optional<IndexId> row;
  for (const IndexId index : outer) {
    const Steps steps = builder.sizes.steps(index);
    if (steps.step == 1 && steps.count > (row ? builder.sizes.steps(*row).count : budget::gradient_rows) &&
        !is_in_subscripts(builder, flow, index))
      row = index;
  }
  if (!row) return std::nullopt;
  std::erase(outer, *row);
  std::vector table = {builder.sizes.steps(element).count};
  for (const IndexId index : outer) table.push_back(builder.sizes.steps(index).count);
  if (may_give_up && saturating_product(table) / budget::gradient_waste > builder.largest_size()) return std::nullopt;
  Range around = rows_around(builder, stretch, *row, outer, element);
  const ExprId visits = builder.exprs.count(around);
  // With no test of whether each row holds it, an element's rows are a window too.
  const bool drops_test =
      may_give_up && stretch.is_window && table[0] / budget::gradient_waste <= builder.sizes.steps(*row).count;
  if (drops_test) flow.guard.erase(flow.guard.begin());
  const ExprId gives_up = drops_test    ? has_vain_visits(builder, flow, stretch, visits, table[0])
                          : may_give_up ? is_wasteful(builder, flow, stretch, visits, builder.exprs[visits].free)
                                        : builder.exprs.boolean(false);
  around.stop = builder.exprs.select(gives_up, around.start, around.stop);
  const IndexId near = builder.add_index(builder.program.indices[*row].name, around);
  std::erase(flow.indices, *row);
  flow.indices.insert(flow.indices.begin(), near);
  Substitution substitution = builder.substitution({{*row, builder.exprs.index(near)}});
  change(builder, flow, substitution, builder.program.always);
  return gives_up;
}

}  // namespace

bool can_solve(GradientBuilder& builder, const Flow& flow, ExprId subscript, IndexId index) {
  // What replaces the index may use fixed indices, which can be moved outwards, but no other that it encloses.
  const auto place = std::find(flow.indices.begin(), flow.indices.end(), index);
  return coefficient_of(builder, subscript, index).value_or(0) != 0 &&
         std::none_of(place + 1, flow.indices.end(), [&](IndexId inner) {
           return !builder.program.is_fixed(inner) && contains(builder.exprs[subscript].free, inner);
         });
}

void solve(GradientBuilder& builder, Flow& flow, ExprId subscript, IndexId index, ExprId element) {
  Exprs& exprs = builder.exprs;
  const std::int64_t coefficient = coefficient_of(builder, subscript, index).value();
  const ExprId rest = builder.safe(builder.substitute(subscript, {{index, exprs.integer(0)}}));
  ExprId value = coefficient > 0 ? exprs.apply(Op::subtract, element, rest) : exprs.apply(Op::subtract, rest, element);
  ExprId divides = builder.program.always;
  if (const std::int64_t size = std::abs(coefficient); size > 1) {
    const ExprId divisor = size <= budget::compiled_coefficient ? exprs.integer(size) : exprs.given(size);
    divides = exprs.apply(Op::equal, exprs.apply(Op::modulo, value, divisor), exprs.integer(0));
    value = exprs.apply(Op::floor_divide, value, divisor);
  }
  const ExprId valid = builder.all({divides, builder.within(builder.program.indices[index].range, value)});
  std::erase(flow.indices, index);
  Substitution substitution = builder.substitution({{index, value}});
  substitution.know(subscript, element);
  change(builder, flow, substitution, valid);
  flow.guard.insert(flow.guard.begin(), valid);
}

Waste fix_ragged_indices(GradientBuilder& builder, Flow& flow, bool may_give_up) {
  Exprs& exprs = builder.exprs;
  Waste waste{exprs.boolean(false), exprs.boolean(false)};
  // Each turn takes the innermost that is left. It may bring the indices of its range into the subscripts.
  for (std::size_t turns = flow.indices.size(); turns-- > 0;) {
    std::optional<Anchor> anchor;
    const auto ragged = std::find_if(flow.indices.rbegin(), flow.indices.rend(), [&](IndexId index) {
      return !builder.program.is_fixed(index) &&
             (anchor = anchor_of(builder, flow, flow.source.array, flow.subscripts, index));
    });
    if (ragged == flow.indices.rend()) break;
    const IndexId index = *ragged;
    const Range range = builder.program.indices[index].range;
    const ExprId first = builder.safe(builder.substitute(anchor->subscript, {{index, range.start}}));
    const ExprId last = builder.safe(builder.substitute(anchor->subscript, {{index, exprs.last(range)}}));
    const bool is_window =
        std::abs(builder.sizes.integer(range.step)) == 1 &&
        std::abs(coefficient_of(builder, anchor->subscript, index).value()) == 1 &&
        !windows::are_segments(builder, range) &&
        most_count(builder.program, builder.sizes, range).value_or(endless) >= budget::gradient_window;
    const Stretch stretch{exprs.apply(Op::less, exprs.integer(0), exprs.count(range)),
                          exprs.apply(Op::min, first, last), exprs.apply(Op::max, first, last), is_window};
    const IndexId element = builder.add_index(anchor->extent);
    flow.indices.insert(flow.indices.begin(), element);
    solve(builder, flow, anchor->subscript, index, exprs.index(element));
    const bool is_in_order = builder.sizes.affine(range.start) && builder.sizes.affine(range.stop) &&
                             builder.sizes.affine(anchor->subscript);
    const std::vector<IndexId> rows = rows_of(builder, flow, stretch);
    const auto is_searched = [&](IndexId row) {
      return !is_in_subscripts(builder, flow, row) &&
             (!builder.program.is_fixed(row) || builder.sizes.steps(row).count > budget::gradient_rows);
    };
    if (const auto gives_up = narrow_rows(builder, flow, stretch, element, may_give_up && !is_in_order)) {
      waste.emptied = exprs.either(waste.emptied, *gives_up);
    } else if (may_give_up && any_of(rows, is_searched)) {
      waste.left = exprs.either(waste.left, is_wasteful(builder, flow, stretch, exprs.given(anchor->extent), rows));
    }
  }
  return waste;
}

}  // namespace ricci
