#include "gradient/transpose.hpp"

#include "gradient/solve.hpp"

namespace ricci {
namespace {

/// Solving an axis for an index visits each element of the axis in place of each value of the index. A guess.
bool pays_to_solve(std::int64_t extent, std::int64_t values) { return extent / 4 <= values + 4; }

/// The flow's indices that a subscript depends on.
std::vector<IndexId> unknowns_in(const Workbench& bench, const Flow& flow, ExprId subscript) {
  std::vector<IndexId> unknowns = bench.exprs[subscript].free;
  std::erase_if(unknowns, [&](IndexId index) { return !contains(flow.indices, index); });
  return unknowns;
}

/// Those with the fewest indices first, and of those, formulas.
std::vector<std::size_t> axes_in_order(const Workbench& bench, const Flow& flow) {
  std::multimap<std::pair<std::size_t, bool>, std::size_t> sorted;
  for (const ExprId subscript : flow.subscripts)
    sorted.emplace(std::pair(unknowns_in(bench, flow, subscript).size(), !bench.exprs[subscript].formula),
                   sorted.size());
  std::vector<std::size_t> axes;
  for (const auto& entry : sorted) axes.push_back(entry.second);
  return axes;
}

/// Of the indices that a subscript can be solved for, the one with the most values, and how many.
std::optional<std::pair<std::int64_t, IndexId>> best_unknown(Workbench& bench, const Flow& flow, ExprId subscript,
                                                             const std::vector<IndexId>& candidates) {
  std::optional<std::pair<std::int64_t, IndexId>> best;
  for (const IndexId index : candidates) {
    const std::pair next(bench.program.is_fixed(index) ? bench.sizes.steps(index).count : 0, index);
    if ((!best || next > *best) && can_solve(bench, flow, subscript, index)) best = next;
  }
  return best;
}

void force(Workbench& bench, Flow& flow, std::size_t axis, ExprId element) {
  const ExprId subscript = flow.subscripts[axis];
  if (const auto best = best_unknown(bench, flow, subscript, unknowns_in(bench, flow, subscript)))
    return solve(bench, flow, subscript, best->second, element);
  const ExprId test = bench.settled(bench.exprs.apply(Op::equal, subscript, element));
  flow.guard.insert(bench.exprs[test].formula ? flow.guard.begin() : flow.guard.end(), test);
  flow.subscripts[axis] = element;
}

ExprId sum_over_indices(Workbench& bench, const Flow& flow) {
  if (flow.indices.empty()) return bench.only_if(bench.all(flow.guard), flow.value);
  const ExprId filter = bench.all(flow.guard);
  if (bench.exprs.is_false(filter)) return bench.number(0, bench.exprs[flow.value].type);
  return make_reduce(bench.program, {Reducer::sum, flow.indices}, flow.value, filter, bench.span);
}

/// A statement whose value is what the flow adds. An axis that is solved has its index from `elements`.
Statement placed(Workbench& bench, ArrayId array, Flow flow, const std::vector<IndexId>& elements) {
  std::vector<IndexId> loops;
  for (const std::size_t axis : axes_in_order(bench, flow)) {
    const std::vector<IndexId> unknowns = unknowns_in(bench, flow, flow.subscripts[axis]);
    const auto best = best_unknown(bench, flow, flow.subscripts[axis], unknowns);
    if (!all_of(unknowns, [&](IndexId index) { return bench.program.is_fixed(index); }) ||
        (best && pays_to_solve(bench.sizes.extent(array, axis), best->first))) {
      force(bench, flow, axis, bench.exprs.index(elements[axis]));
    } else {
      std::erase_if(flow.indices, [&](IndexId index) { return contains(unknowns, index); });
    }
  }
  for (const ExprId subscript : flow.subscripts) {
    for (const IndexId index : bench.exprs[subscript].free) {
      if (!contains(loops, index) && index != bench.step()) loops.push_back(index);
    }
  }

  Statement statement = bench.statement(array, flow.subscripts, sum_over_indices(bench, flow), loops);
  if (bench.exprs.is_true(bench.in_bounds(array, flow.subscripts))) return statement;
  if (flow.indices.empty()) {
    statement.filter = bench.all(flow.guard);
    statement.value = flow.value;
  } else {
    for (ExprId& subscript : statement.subscripts) subscript = bench.safe(subscript);
    statement.filter = bench.in_bounds(array, statement.subscripts);
  }
  return statement;
}

/// The same, and for rows whose ranges turn out to be out of order, a scatter along each.
std::vector<Statement> parts_of(Workbench& bench, ArrayId array, const Flow& flow,
                                const std::vector<IndexId>& elements) {
  Flow fixed = flow;
  // Such a scatter would keep a block from being one kernel.
  const Waste waste = fix_ragged_indices(bench, fixed, !bench.step());
  const bool has_turned = fixed.indices != flow.indices;
  Statement gather = placed(bench, array, std::move(fixed), elements);
  gather.value = bench.only_if(bench.exprs.apply(Op::invert, waste.left), gather.value);
  // Where data choose another axis, it would try each pair of a row and an element.
  std::vector<std::int64_t> counts;
  for (const Loop& loop : gather.loops) counts.push_back(bench.sizes.steps(loop).count);
  const bool is_hopeless =
      has_turned && !bench.step() && saturating_product(counts) / most_waste > bench.largest_size();

  std::vector guard = {is_hopeless ? bench.program.always : bench.exprs.either(waste.emptied, waste.left)};
  guard.insert(guard.end(), flow.guard.begin(), flow.guard.end());
  Statement scatter = bench.statement(array, flow.subscripts, flow.value, flow.indices);
  scatter.filter = bench.all(guard);
  if (is_hopeless) return {std::move(scatter)};
  return {std::move(gather), std::move(scatter)};
}

bool adds_nothing(Workbench& bench, const Statement& statement) {
  return bench.exprs.is_false(statement.filter) ||
         statement.value == bench.number(0, bench.exprs[statement.value].type);
}

void emit_addition(Workbench& bench, Statement statement) {
  if (adds_nothing(bench, statement)) return;
  statement.value = bench.exprs.apply(Op::add, bench.load(statement.array, statement.subscripts), statement.value);
  bench.emit(std::move(statement));
}

}  // namespace

Flow reaching(Workbench& bench, Flow flow, const std::vector<ExprId>& element) {
  for (const std::size_t axis : axes_in_order(bench, flow)) force(bench, flow, axis, element[axis]);
  return flow;
}

ExprId received_by(Workbench& bench, const Flow& flow, const std::vector<ExprId>& element) {
  Flow fixed = flow;
  fix_ragged_indices(bench, fixed, false);
  fixed = reaching(bench, std::move(fixed), element);
  // An element that all iterations read must be the only one to visit them.
  const auto inner = std::stable_partition(fixed.guard.begin(), fixed.guard.end(), [&](ExprId condition) {
    return bench.exprs[condition].formula && unknowns_in(bench, fixed, condition).empty();
  });
  const ExprId outer = bench.all({fixed.guard.begin(), inner});
  fixed.guard.erase(fixed.guard.begin(), inner);
  return bench.only_if(outer, sum_over_indices(bench, fixed));
}

void add_flow(Workbench& bench, ArrayId array, const Flow& flow) {
  for (Statement& part : parts_of(bench, array, flow, bench.add_indices(array))) emit_addition(bench, std::move(part));
}

Flow flow_of(Workbench& bench, ArrayId array) {
  const std::vector<IndexId> indices = bench.add_indices(array);
  return {{}, bench.values_of(indices), indices, {}, bench.load(array, bench.values_of(indices))};
}

ArrayId total_of(Workbench& bench, ArrayId like, const std::vector<Flow>& flows, bool fresh) {
  const std::vector<IndexId> elements = bench.add_indices(like);
  const std::vector<ExprId> element = bench.values_of(elements);
  const DType type = computed(bench.program.arrays[like].type);
  std::optional<ExprId> gathered;
  std::vector<Statement> updates;
  for (const Flow& flow : flows) {
    for (Statement& part : parts_of(bench, like, flow, elements)) {
      if (adds_nothing(bench, part)) continue;
      if (part.subscripts == element && bench.exprs.is_true(part.filter)) {
        gathered = gathered ? bench.exprs.apply(Op::add, *gathered, part.value) : part.value;
      } else {
        updates.push_back(std::move(part));
      }
    }
  }
  const ExprId value = gathered.value_or(bench.number(0, type));
  const auto* const copied = bench.exprs[value].as<Load>();
  if (!fresh && updates.empty() && copied && copied->version == VersionId{} && bench.exprs[value].operands == element &&
      bench.sizes.shape(copied->array) == bench.sizes.shape(like))
    return copied->array;

  const ArrayId total = bench.add_array("grad " + bench.program.arrays[like].name, type, bench.sizes.shape(like));
  bench.emit(bench.statement(total, element, value, elements));
  for (Statement& update : updates) {
    update.array = total;
    emit_addition(bench, std::move(update));
  }
  return total;
}

}  // namespace ricci
