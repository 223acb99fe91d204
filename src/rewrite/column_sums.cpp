#include "rewrite/column_sums.hpp"

#include "fuse/join.hpp"
#include "graph/definitions.hpp"
#include "graph/extents.hpp"
#include "graph/shape.hpp"

namespace ricci {
namespace {

std::optional<Shape> shape_if(PlanBuilder& builder, const Group& group, Shape::Kind kind) {
  if (group.kind != Group::Kind::nest || !group.swapped.empty() || !group.column_sums.empty()) return std::nullopt;
  auto shape = shape_of(builder, group.statements);
  return shape && shape->kind == kind ? shape : std::nullopt;
}

/// A nest of sums, as one that stores their items in tables, with those that sum the tables as its `column_sums`. The
/// tables come first, and then what the nest has stored for each item anyway.
std::optional<Group> as_items(PlanBuilder& builder, const Group& sums, const Shape& shape) {
  Program& program = builder.program;
  std::vector<IndexId> loops = shape.inner;
  loops.insert(loops.end(), shape.outer.begin(), shape.outer.end());
  Group items = sums;
  items.statements.clear();
  std::map<ExprId, ExprId> totals;
  for (const Pass& pass : shape.passes) {
    const Expr& sum = program[pass.reduction];
    if (sum.as<Reduce>()->reducer != Reducer::sum || !is_inexact(sum.type) || shape.is_guarded) return std::nullopt;
    const Statement& item = items.statements.emplace_back(
        builder.store_ahead(sums.statements[0], builder.terms.only_if(pass.filter, pass.item), loops, sum.type));
    const Reduce reduce{Reducer::sum, shape.inner, sum.as<Reduce>()->continues};
    totals[pass.reduction] = Substitution(program).rebind(
        make_reduce(program, reduce, builder.terms.load(item.array, item.subscripts), program.always));
  }
  Rewrite summed = replacing(program, totals);
  for (const Statement& statement : sums.statements) {
    if (!shape.is_inner(statement)) {
      summed(items.column_sums.emplace_back(statement));
    } else if (builder.terms.has_reduction(statement.value) || reads(program, statement, statement.array)) {
      return std::nullopt;
    } else {
      items.statements.push_back(statement);
    }
  }
  return items;
}

/// Whether each part of a sum has several rows, and there are parts for the whole device.
bool has_enough_rows(const PlanBuilder& builder, const Shape& shape) {
  const Tuning& tuning = builder.tuning;
  const std::int64_t parts = points_of(builder, shape.outer) / tuning.summed_rows;
  const std::int64_t threads = std::min(points_of(builder, shape.inner) / 4, tuning.team_threads);
  return builder.is_gpu() ? parts * threads >= builder.request.target.multiprocessors * tuning.summed_threads / 4
                          : parts >= tuning.few_rows;
}

/// The nest of rows with another's statements after its own. Those compute what they read of its targets.
std::optional<Group> with_statements(PlanBuilder& builder, const Group& rows, const Group& other, bool is_later) {
  const Effects own = effects_of(builder, rows);
  const Effects theirs = effects_of(builder, other);
  if (intersect(theirs.writes, own.reads) || intersect(theirs.writes, own.writes) ||
      (intersect(theirs.reads, own.writes) && (!is_later || intersect(own.reads, own.writes))))
    return std::nullopt;
  auto renamed = on_indices_of(builder, other, rows);
  if (!renamed) return std::nullopt;
  for (const ArrayId array : own.writes) {
    std::vector<Statement> definitions = rows.statements;
    std::erase_if(definitions, [&](const Statement& one) { return one.array != array; });
    if (!theirs.reads.contains(array)) continue;
    if (!all_of(definitions, [&](const Statement& one) { return is_definition(builder, one); })) return std::nullopt;
    forward(builder, definitions, *renamed, {false, other.reads == Reads::speculative});
  }
  Group both = rows;
  both.reads = weaker(rows.reads, other.reads);
  both.statements.insert(both.statements.end(), renamed->begin(), renamed->end());
  const auto shape = shape_if(builder, both, Shape::Kind::rows);
  const bool fits = shape && shape->outer == shape_of(builder, rows.statements)->outer && has_no_races(builder, both);
  return fits ? std::optional(both) : std::nullopt;
}

/// `unstored` is how many of the bytes that `both` seems to store it does not.
bool pays(PlanBuilder& builder, const Group& both, const Group& rows, const Group& other, double unstored) {
  const Estimate together = estimate(builder, both);
  return !together.is_too_large &&
         together.cost - unstored < estimate(builder, rows).cost + budget::clear_gain * estimate(builder, other).cost;
}

/// With a later reduction along the same rows, which needs some of their totals.
std::optional<Group> with_pass(PlanBuilder& builder, const Group& rows, const Shape& passes, const Group& later) {
  const auto shape = shape_if(builder, later, Shape::Kind::reduce);
  if (!shape || later.statements.size() > 1 ||
      fixed_count(builder, shape->outer) != fixed_count(builder, passes.outer) ||
      !intersect(effects_of(builder, later).reads, effects_of(builder, rows).writes))
    return std::nullopt;
  const auto both = with_statements(builder, rows, later, true);
  return both && pays(builder, *both, rows, later, 0) ? both : std::nullopt;
}

std::optional<Group> with_sums(PlanBuilder& builder, const Group& rows, const Shape& passes, const Group& sums,
                               bool is_later) {
  const auto columns = shape_if(builder, sums, Shape::Kind::reduce);
  if (!columns || fixed_count(builder, columns->outer) != fixed_count(builder, passes.inner) ||
      fixed_count(builder, columns->inner) != fixed_count(builder, passes.outer) || !has_enough_rows(builder, passes))
    return std::nullopt;
  const Effects own = effects_of(builder, rows);
  const Effects theirs = effects_of(builder, sums);
  if (intersect(theirs.writes, own.reads) || intersect(theirs.writes, own.writes) ||
      (!is_later && intersect(theirs.reads, own.writes)))
    return std::nullopt;
  const auto items = as_items(builder, sums, *columns);
  auto both = items ? with_statements(builder, rows, *items, is_later) : std::nullopt;
  if (!both) return std::nullopt;
  double tables = 0;
  for (const Statement& item : std::span(both->statements).subspan(rows.statements.size(), columns->passes.size())) {
    // The table's first axes are the rows.
    const auto summed = std::span(item.subscripts).first(columns->inner.size());
    if (!all_of(summed, [&](ExprId id) { return depends_on(builder.program[id], passes.outer); })) return std::nullopt;
    tables += builder.bytes_in(item.array);
  }
  if (!pays(builder, *both, rows, sums, tables)) return std::nullopt;
  both->column_sums = items->column_sums;
  return both;
}

bool may_pass(const PlanBuilder& builder, const Group& moving, std::span<const Group> others) {
  const Effects own = effects_of(builder, moving);
  return all_of(others, [&](const Group& other) {
    return !other.can_fail() && are_independent(own, effects_of(builder, other));
  });
}

}  // namespace

std::optional<Graph> join_column_sums(PlanBuilder& builder, const Graph& groups, const Scope& /*scope*/) {
  Graph graph = groups;
  // Returns whether the kth group has taken another.
  const auto grows = [&](std::size_t& k) {
    const auto passes = shape_if(builder, graph[k], Shape::Kind::rows);
    const std::size_t end = passes ? std::min(graph.size(), k + budget::partners + 1) : 0;
    for (std::size_t other = k - std::min(k, budget::partners); other < end; ++other) {
      const auto [first, last] = std::minmax(k, other);
      if (other == k || !may_pass(builder, graph[other], std::span(graph).subspan(first + 1, last - first - 1)))
        continue;
      auto both = with_sums(builder, graph[k], *passes, graph[other], other > k);
      if (!both && other > k) both = with_pass(builder, graph[k], *passes, graph[other]);
      if (!both) continue;
      graph[k] = std::move(*both);
      graph.erase(graph.begin() + static_cast<std::ptrdiff_t>(other));
      k -= other < k ? 1 : 0;
      return true;
    }
    return false;
  };
  for (std::size_t k = 0; k < graph.size();) {
    if (!grows(k)) ++k;
  }
  return graph.size() < groups.size() ? std::optional(std::move(graph)) : std::nullopt;
}

}  // namespace ricci
