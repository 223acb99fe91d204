#include "gradient/transpose.hpp"

#include <utility>

#include "gradient/solve.hpp"

namespace ricci {
namespace {

/// Solving an axis for an index visits each element of the axis in place of each value of the index. A guess.
bool pays_to_solve(std::int64_t extent, std::int64_t values) { return extent / 4 <= values + 4; }

/// The flow's indices that a subscript depends on.
std::vector<IndexId> unknowns_in(const GradientBuilder& builder, const Flow& flow, ExprId subscript) {
  std::vector<IndexId> unknowns = builder.exprs[subscript].free;
  std::erase_if(unknowns, [&](IndexId index) { return !contains(flow.indices, index); });
  return unknowns;
}

/// Those with the fewest indices first, and of those, formulas.
std::vector<std::size_t> axes_in_order(const GradientBuilder& builder, const Flow& flow) {
  std::multimap<std::pair<std::size_t, bool>, std::size_t> sorted;
  for (const ExprId subscript : flow.subscripts)
    sorted.emplace(std::pair(unknowns_in(builder, flow, subscript).size(), !builder.exprs[subscript].formula),
                   sorted.size());
  std::vector<std::size_t> axes;
  for (const auto& entry : sorted) axes.push_back(entry.second);
  return axes;
}

/// Of the indices that a subscript can be solved for, the one with the most values, and how many.
std::optional<std::pair<std::int64_t, IndexId>> best_unknown(GradientBuilder& builder, const Flow& flow,
                                                             ExprId subscript, const std::vector<IndexId>& candidates) {
  std::optional<std::pair<std::int64_t, IndexId>> best;
  for (const IndexId index : candidates) {
    const std::pair next(builder.program.is_fixed(index) ? builder.sizes.steps(index).count : 0, index);
    if ((!best || next > *best) && can_solve(builder, flow, subscript, index)) best = next;
  }
  return best;
}

void force(GradientBuilder& builder, Flow& flow, std::size_t axis, ExprId element) {
  const ExprId subscript = flow.subscripts[axis];
  if (const auto best = best_unknown(builder, flow, subscript, unknowns_in(builder, flow, subscript)))
    return solve(builder, flow, subscript, best->second, element);
  const ExprId test = builder.settled(builder.exprs.apply(Op::equal, subscript, element));
  flow.guard.insert(builder.exprs[test].formula ? flow.guard.begin() : flow.guard.end(), test);
  flow.subscripts[axis] = element;
}

/// The chain rule multiplies each item by slopes that are the same for all. Those come after the sum. Only one divisor
/// does, so that items stay as well scaled as the forward program's quotients.
ExprId sum_before_slopes(GradientBuilder& builder, const std::vector<IndexId>& indices, ExprId item) {
  Exprs& exprs = builder.exprs;
  const auto varies = [&](ExprId id) { return depends_on(exprs[id], indices); };
  std::vector<std::pair<Op, ExprId>> slopes;
  bool may_divide = true;
  std::size_t room = budget::factors;
  const std::function<ExprId(ExprId)> strip = [&](ExprId id) {
    const Expr& expr = exprs[id];
    const bool is_own_product = expr.is(Op::multiply) && expr.as<Apply>()->rounding == Rounding::open;
    if (room == 0 || !varies(id) || !(is_own_product || expr.is(Op::divide) || expr.is(Op::negate))) return id;
    --room;
    const ExprId a = expr.operands.front();
    const ExprId b = expr.operands.back();
    if (expr.is(Op::divide) && (varies(b) || !std::exchange(may_divide, false))) return id;
    if (is_own_product && varies(a) && varies(b)) {
      const ExprId first = strip(a);
      return exprs.apply(Op::multiply, first, strip(b));
    }
    slopes.emplace_back(expr.as<Apply>()->op, varies(a) ? b : a);
    return strip(varies(a) ? a : b);
  };
  ExprId total =
      make_reduce(builder.program, {Reducer::sum, indices}, strip(item), builder.program.always, builder.span);
  for (; !slopes.empty(); slopes.pop_back()) {
    const auto [op, slope] = slopes.back();
    total = op == Op::negate ? exprs.apply(op, total) : exprs.apply(op, total, slope);
  }
  return total;
}

ExprId sum_over_indices(GradientBuilder& builder, const Flow& flow) {
  if (flow.indices.empty()) return builder.only_if(builder.all(flow.guard), flow.value);
  const ExprId filter = builder.all(flow.guard);
  if (builder.exprs.is_false(filter)) return builder.number(0, builder.exprs[flow.value].type);
  if (builder.exprs.is_true(filter) && builder.sizes.always_run(flow.indices))
    return sum_before_slopes(builder, flow.indices, flow.value);
  return make_reduce(builder.program, {Reducer::sum, flow.indices}, flow.value, filter, builder.span);
}

/// Whether a label or a constant picks one element of each row, so that each can test whether it is that one.
bool picks_one(GradientBuilder& builder, const Flow& flow, const std::vector<ExprId>& element) {
  const auto is_cheap = [&](ExprId id) { return !builder.has_reduction(id); };
  return any_of(flow.subscripts,
                [&](ExprId id) { return !builder.exprs[id].formula || builder.exprs[id].uniform(); }) &&
         builder.program.are_fixed(flow.indices) && all_of(flow.subscripts, is_cheap) && all_of(flow.guard, is_cheap) &&
         is_cheap(flow.value) && reaching(builder, flow, element).indices.empty();
}

/// A statement whose value is what the flow adds. An axis that is solved has its index from `elements`.
Statement placed(GradientBuilder& builder, ArrayId array, Flow flow, const std::vector<IndexId>& elements) {
  std::vector<IndexId> loops;
  for (const std::size_t axis : axes_in_order(builder, flow)) {
    const std::vector<IndexId> unknowns = unknowns_in(builder, flow, flow.subscripts[axis]);
    const auto best = best_unknown(builder, flow, flow.subscripts[axis], unknowns);
    if (!builder.program.are_fixed(unknowns) ||
        (best && pays_to_solve(builder.sizes.extent(array, axis), best->first))) {
      force(builder, flow, axis, builder.exprs.index(elements[axis]));
    } else {
      std::erase_if(flow.indices, [&](IndexId index) { return contains(unknowns, index); });
    }
  }
  for (const ExprId subscript : flow.subscripts) {
    for (const IndexId index : builder.exprs[subscript].free) {
      if (!contains(loops, index) && index != builder.step()) loops.push_back(index);
    }
  }

  Statement statement = builder.statement(array, flow.subscripts, sum_over_indices(builder, flow), loops);
  if (builder.exprs.is_true(builder.in_bounds(array, flow.subscripts))) return statement;
  if (flow.indices.empty()) {
    statement.filter = builder.all(flow.guard);
    statement.value = flow.value;
  } else {
    for (ExprId& subscript : statement.subscripts) subscript = builder.safe(subscript);
    statement.filter = builder.in_bounds(array, statement.subscripts);
  }
  return statement;
}

/// The same, and for rows whose ranges turn out to be out of order, a scatter along each.
std::vector<Statement> parts_of(GradientBuilder& builder, ArrayId array, const Flow& flow,
                                const std::vector<IndexId>& elements) {
  Flow fixed = flow;
  // Such a scatter would keep a block from being one kernel.
  const Waste waste = fix_ragged_indices(builder, fixed, !builder.step());
  const bool has_turned = fixed.indices != flow.indices;
  Statement gather = placed(builder, array, std::move(fixed), elements);
  gather.value = builder.only_if(builder.exprs.apply(Op::invert, waste.left), gather.value);
  // Where data choose another axis, it would try each pair of a row and an element.
  const bool is_hopeless =
      has_turned && !builder.step() &&
      builder.sizes.iteration_count(gather.loops) / budget::gradient_waste > builder.largest_size();

  std::vector guard = {is_hopeless ? builder.program.always : builder.exprs.either(waste.emptied, waste.left)};
  append(guard, flow.guard);
  Statement scatter = builder.statement(array, flow.subscripts, flow.value, flow.indices);
  scatter.filter = builder.all(guard);
  if (is_hopeless) return {std::move(scatter)};
  return {std::move(gather), std::move(scatter)};
}

bool adds_nothing(GradientBuilder& builder, const Statement& statement) {
  return builder.exprs.is_false(statement.filter) ||
         statement.value == builder.number(0, builder.exprs[statement.value].type);
}

void emit_addition(GradientBuilder& builder, Statement statement) {
  if (adds_nothing(builder, statement)) return;
  statement.value = builder.exprs.apply(Op::add, builder.load(statement.array, statement.subscripts), statement.value);
  builder.emit(std::move(statement));
}

/// The sum of some flows: what each element can gather, and then the rest.
struct Total {
  Statement start;
  std::vector<Statement> updates;
};

Total gather(GradientBuilder& builder, ArrayId like, const std::vector<Flow>& flows) {
  const std::vector<IndexId> elements = builder.add_indices(like);
  const std::vector<ExprId> element = builder.values_of(elements);
  std::optional<ExprId> gathered;
  const auto add = [&](ExprId value) { gathered = gathered ? builder.exprs.apply(Op::add, *gathered, value) : value; };
  std::vector<Statement> updates;
  for (std::size_t picked = 0; const Flow& flow : flows) {
    if (picks_one(builder, flow, element) && picked++ < budget::picked_flows) {
      add(received_by(builder, flow, element));
      continue;
    }
    for (Statement& part : parts_of(builder, like, flow, elements)) {
      if (adds_nothing(builder, part)) continue;
      if (part.subscripts == element && builder.exprs.is_true(part.filter)) {
        add(part.value);
      } else {
        updates.push_back(std::move(part));
      }
    }
  }
  const ExprId zero = builder.number(0, computed(builder.program.arrays[like].type));
  return {builder.statement(like, element, gathered.value_or(zero), elements), std::move(updates)};
}

void emit_total(GradientBuilder& builder, ArrayId array, Total total) {
  total.start.array = array;
  builder.emit(std::move(total.start));
  for (Statement& update : total.updates) {
    update.array = array;
    emit_addition(builder, std::move(update));
  }
}

}  // namespace

Flow reaching(GradientBuilder& builder, Flow flow, const std::vector<ExprId>& element) {
  for (const std::size_t axis : axes_in_order(builder, flow)) force(builder, flow, axis, element[axis]);
  return flow;
}

ExprId received_by(GradientBuilder& builder, const Flow& flow, const std::vector<ExprId>& element) {
  Flow fixed = flow;
  fix_ragged_indices(builder, fixed, false);
  fixed = reaching(builder, std::move(fixed), element);
  // An element that all iterations read must be the only one to visit them.
  const auto inner = std::stable_partition(fixed.guard.begin(), fixed.guard.end(), [&](ExprId condition) {
    return builder.exprs[condition].formula && unknowns_in(builder, fixed, condition).empty();
  });
  const ExprId outer = builder.all({fixed.guard.begin(), inner});
  fixed.guard.erase(fixed.guard.begin(), inner);
  return builder.only_if(outer, sum_over_indices(builder, fixed));
}

void add_flow(GradientBuilder& builder, ArrayId array, const Flow& flow) {
  for (Statement& part : parts_of(builder, array, flow, builder.add_indices(array)))
    emit_addition(builder, std::move(part));
}

Flow flow_of(GradientBuilder& builder, ArrayId array) {
  const std::vector<IndexId> indices = builder.add_indices(array);
  return {{}, builder.values_of(indices), indices, {}, builder.load(array, builder.values_of(indices))};
}

ArrayId total_of(GradientBuilder& builder, ArrayId like, const std::vector<Flow>& flows, bool fresh) {
  Total total = gather(builder, like, flows);
  const Expr& value = builder.exprs[total.start.value];
  const auto* const copied = value.as<Load>();
  if (!fresh && total.updates.empty() && copied && copied->version == VersionId{} &&
      value.operands == total.start.subscripts && builder.sizes.shape(copied->array) == builder.sizes.shape(like))
    return copied->array;
  const ArrayId array =
      builder.add_array("grad " + builder.program.arrays[like].name, value.type, builder.sizes.shape(like));
  emit_total(builder, array, std::move(total));
  return array;
}

void set_to_total(GradientBuilder& builder, ArrayId array, const std::vector<Flow>& flows) {
  emit_total(builder, array, gather(builder, array, flows));
}

}  // namespace ricci
