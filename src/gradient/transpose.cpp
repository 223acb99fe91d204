#include "gradient/transpose.hpp"

#include "gradient/solve.hpp"

namespace ricci {
namespace {

/// Solving an axis for an index visits each element of the axis in place of each value of the index. A guess.
bool pays_to_solve(std::int64_t extent, std::int64_t values) { return extent / 4 <= values + 4; }

/// The flow's indices that a subscript depends on.
std::vector<IndexId> unknowns_in(const ProgramBuilder& builder, const Flow& flow, ExprId subscript) {
  std::vector<IndexId> unknowns = builder.exprs[subscript].free;
  std::erase_if(unknowns, [&](IndexId index) { return !contains(flow.indices, index); });
  return unknowns;
}

/// Those with the fewest indices first, and of those, formulas.
std::vector<std::size_t> axes_in_order(const ProgramBuilder& builder, const Flow& flow) {
  std::multimap<std::pair<std::size_t, bool>, std::size_t> sorted;
  for (const ExprId subscript : flow.subscripts)
    sorted.emplace(std::pair(unknowns_in(builder, flow, subscript).size(), !builder.exprs[subscript].formula),
                   sorted.size());
  std::vector<std::size_t> axes;
  for (const auto& entry : sorted) axes.push_back(entry.second);
  return axes;
}

/// Of the indices that a subscript can be solved for, the one with the most values, and how many.
std::optional<std::pair<std::int64_t, IndexId>> best_unknown(ProgramBuilder& builder, const Flow& flow,
                                                             ExprId subscript, const std::vector<IndexId>& candidates) {
  std::optional<std::pair<std::int64_t, IndexId>> best;
  for (const IndexId index : candidates) {
    const std::pair next(builder.program.is_fixed(index) ? builder.sizes.steps(index).count : 0, index);
    if ((!best || next > *best) && can_solve(builder, flow, subscript, index)) best = next;
  }
  return best;
}

void force(ProgramBuilder& builder, Flow& flow, std::size_t axis, ExprId element) {
  const ExprId subscript = flow.subscripts[axis];
  if (const auto best = best_unknown(builder, flow, subscript, unknowns_in(builder, flow, subscript)))
    return solve(builder, flow, subscript, best->second, element);
  const ExprId test = builder.settled(builder.exprs.apply(Op::equal, subscript, element));
  flow.guard.insert(builder.exprs[test].formula ? flow.guard.begin() : flow.guard.end(), test);
  flow.subscripts[axis] = element;
}

ExprId sum_over_indices(ProgramBuilder& builder, const Flow& flow) {
  if (flow.indices.empty()) return builder.only_if(builder.all(flow.guard), flow.value);
  const ExprId filter = builder.all(flow.guard);
  if (builder.exprs.is_false(filter)) return builder.number(0, builder.exprs[flow.value].type);
  return make_reduce(builder.program, {Reducer::sum, flow.indices}, flow.value, filter, builder.span);
}

/// A statement whose value is what the flow adds. An axis that is solved has its index from `elements`.
Statement placed(ProgramBuilder& builder, ArrayId array, Flow flow, const std::vector<IndexId>& elements) {
  std::vector<IndexId> loops;
  for (const std::size_t axis : axes_in_order(builder, flow)) {
    const std::vector<IndexId> unknowns = unknowns_in(builder, flow, flow.subscripts[axis]);
    const auto best = best_unknown(builder, flow, flow.subscripts[axis], unknowns);
    if (!all_of(unknowns, [&](IndexId index) { return builder.program.is_fixed(index); }) ||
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
std::vector<Statement> parts_of(ProgramBuilder& builder, ArrayId array, const Flow& flow,
                                const std::vector<IndexId>& elements) {
  Flow fixed = flow;
  // Such a scatter would keep a block from being one kernel.
  const Waste waste = fix_ragged_indices(builder, fixed, !builder.step());
  const bool has_turned = fixed.indices != flow.indices;
  Statement gather = placed(builder, array, std::move(fixed), elements);
  gather.value = builder.only_if(builder.exprs.apply(Op::invert, waste.left), gather.value);
  // Where data choose another axis, it would try each pair of a row and an element.
  std::vector<std::int64_t> counts;
  for (const Loop& loop : gather.loops) counts.push_back(builder.sizes.steps(loop).count);
  const bool is_hopeless =
      has_turned && !builder.step() && saturating_product(counts) / budget::gradient_waste > builder.largest_size();

  std::vector guard = {is_hopeless ? builder.program.always : builder.exprs.either(waste.emptied, waste.left)};
  guard.insert(guard.end(), flow.guard.begin(), flow.guard.end());
  Statement scatter = builder.statement(array, flow.subscripts, flow.value, flow.indices);
  scatter.filter = builder.all(guard);
  if (is_hopeless) return {std::move(scatter)};
  return {std::move(gather), std::move(scatter)};
}

bool adds_nothing(ProgramBuilder& builder, const Statement& statement) {
  return builder.exprs.is_false(statement.filter) ||
         statement.value == builder.number(0, builder.exprs[statement.value].type);
}

void emit_addition(ProgramBuilder& builder, Statement statement) {
  if (adds_nothing(builder, statement)) return;
  statement.value = builder.exprs.apply(Op::add, builder.load(statement.array, statement.subscripts), statement.value);
  builder.emit(std::move(statement));
}

}  // namespace

Flow reaching(ProgramBuilder& builder, Flow flow, const std::vector<ExprId>& element) {
  for (const std::size_t axis : axes_in_order(builder, flow)) force(builder, flow, axis, element[axis]);
  return flow;
}

ExprId received_by(ProgramBuilder& builder, const Flow& flow, const std::vector<ExprId>& element) {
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

void add_flow(ProgramBuilder& builder, ArrayId array, const Flow& flow) {
  for (Statement& part : parts_of(builder, array, flow, builder.add_indices(array)))
    emit_addition(builder, std::move(part));
}

Flow flow_of(ProgramBuilder& builder, ArrayId array) {
  const std::vector<IndexId> indices = builder.add_indices(array);
  return {{}, builder.values_of(indices), indices, {}, builder.load(array, builder.values_of(indices))};
}

ArrayId total_of(ProgramBuilder& builder, ArrayId like, const std::vector<Flow>& flows, bool fresh) {
  const std::vector<IndexId> elements = builder.add_indices(like);
  const std::vector<ExprId> element = builder.values_of(elements);
  const DType type = computed(builder.program.arrays[like].type);
  std::optional<ExprId> gathered;
  std::vector<Statement> updates;
  for (const Flow& flow : flows) {
    for (Statement& part : parts_of(builder, like, flow, elements)) {
      if (adds_nothing(builder, part)) continue;
      if (part.subscripts == element && builder.exprs.is_true(part.filter)) {
        gathered = gathered ? builder.exprs.apply(Op::add, *gathered, part.value) : part.value;
      } else {
        updates.push_back(std::move(part));
      }
    }
  }
  const ExprId value = gathered.value_or(builder.number(0, type));
  const auto* const copied = builder.exprs[value].as<Load>();
  if (!fresh && updates.empty() && copied && copied->version == VersionId{} &&
      builder.exprs[value].operands == element && builder.sizes.shape(copied->array) == builder.sizes.shape(like))
    return copied->array;

  const ArrayId total = builder.add_array("grad " + builder.program.arrays[like].name, type, builder.sizes.shape(like));
  builder.emit(builder.statement(total, element, value, elements));
  for (Statement& update : updates) {
    update.array = total;
    emit_addition(builder, std::move(update));
  }
  return total;
}

}  // namespace ricci
