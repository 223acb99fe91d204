#include "derive/sequences/demand.hpp"

#include "derive/repeats.hpp"
#include "ir/contents.hpp"
#include "ir/extremes.hpp"

namespace ricci::sequences {
namespace {

/// The sign of the one term of a sum that `is_term` finds, and the sum with 0 in its place.
std::optional<std::pair<int, ExprId>> without_term(Exprs& exprs, ExprId sum,
                                                   const std::function<bool(ExprId)>& is_term) {
  if (is_term(sum)) return std::pair(1, exprs.integer(0));
  const Expr& expr = exprs[sum];
  if (!expr.is(Op::add) && !expr.is(Op::subtract) && !expr.is(Op::negate)) return std::nullopt;
  for (std::size_t k = 0; k < expr.operands.size(); ++k) {
    const auto inner = without_term(exprs, expr.operands[k], is_term);
    if (!inner) continue;
    std::vector<ExprId> operands = expr.operands;
    operands[k] = inner->second;
    const bool flips = expr.is(Op::negate) || (expr.is(Op::subtract) && k == 1);
    return std::pair(flips ? -inner->first : inner->first, exprs.make(expr.node, expr.type, std::move(operands)));
  }
  return std::nullopt;
}

/// Of those that are in range.
Interval hull_of(ProgramBuilder& builder, const std::vector<ExprId>& positions, std::int64_t count) {
  Interval hull{count - 1, 0};
  for (const ExprId position : positions) {
    const auto form = builder.sizes.affine(position);
    auto own = form ? builder.sizes.interval(*form) : std::nullopt;
    if (!own) own = bounds_of(builder.program, builder.sizes, position).value_or(Interval{0, count - 1});
    hull = {std::min(hull.low, std::clamp<std::int64_t>(own->low, 0, count - 1)),
            std::max(hull.high, std::clamp<std::int64_t>(own->high, 0, count - 1))};
  }
  return {std::min(hull.low, hull.high), hull.high};
}

}  // namespace

bool are_alike(ProgramBuilder& builder, ExprId one, ExprId other) {
  const auto is_filter = [&](ExprId id) { return builder.program[id].as<Reduce>()->reducer == Reducer::filter; };
  const auto items_of = [&](ExprId id) {
    const Expr& expr = builder.program[id];
    return make_reduce(builder.program, {Reducer::sum, {index_of(expr)}}, expr.operands[0], expr.operands[1]);
  };
  return one == other ||
         (is_filter(one) == is_filter(other) && is_search(builder.program[one]) == is_search(builder.program[other]) &&
          is_same_computation(builder, items_of(one), items_of(other)));
}

bool pass_alike(ProgramBuilder& builder, ExprId one, ExprId other) {
  const auto count_of = [&](const Expr& expr) {
    return make_reduce(builder.program, {Reducer::sum, {index_of(expr)}}, builder.exprs.integer(1), expr.operands[1]);
  };
  return is_same_computation(builder, count_of(builder.program[one]), count_of(builder.program[other]));
}

bool is_count(const Program& program, const Expr& expr) {
  const auto* const reduce = expr.as<Reduce>();
  return reduce && reduce->reducer == Reducer::sum && reduce->indices.size() == 1 && !reduce->is_probe &&
         expr.type == DType::int64 && program.exprs.integer_of(expr.operands[0]) == 1;
}

bool Readers::has_length(const Program& program, ExprId root) const {
  return any_of(lengths, [&](ExprId id) { return is_under(program.exprs, id, root); });
}

std::optional<ExprId> Readers::distance_from_end(Exprs& exprs, ExprId position) const {
  const auto rest = without_term(exprs, position, [&](ExprId id) { return contains(lengths, id); });
  if (!rest || rest->first < 0) return std::nullopt;
  return exprs.apply(Op::subtract, exprs.integer(-1), rest->second);
}

Demand demand_of(ProgramBuilder& builder, const Tuning& tuning, const Readers& readers, std::int64_t count,
                 std::int64_t rows) {
  Exprs& exprs = builder.exprs;
  const Expr& first = exprs[readers.reads[0]];
  std::vector<ExprId> positions;
  std::vector<ExprId> distances;
  Demand demand;
  for (const ExprId id : readers.reads) {
    positions.push_back(exprs[id].operands.back());
    if (const auto distance = readers.distance_from_end(exprs, positions.back())) distances.push_back(*distance);
    demand.has_origins = demand.has_origins || exprs[id].as<Reduce>()->reducer != Reducer::sort;
  }
  demand.from_end = distances.size() == positions.size();
  demand.positions = hull_of(builder, demand.from_end ? distances : positions, count);
  if (exprs.is_true(first.operands[1]) && count - demand.positions.low < demand.kept()) {
    demand.from_end = true;
    demand.positions = {count - 1 - demand.positions.high, count - 1 - demand.positions.low};
  }

  // A zero's key has room for only so many positions: see kernels/common/entries.hpp.
  const DType type = exprs[first.operands[0]].type;
  const bool has_tags = demand.has_origins || (is_inexact(type) && count > 1 << 22);
  const std::int64_t bytes = std::int64_t{std::max(4, bytes_of(type))} * (has_tags ? 2 : 1);
  const bool fits = count <= tuning.network_bytes / bytes && (count <= tuning.lone_network_items || rows * bytes >= 32);
  const std::int64_t kept = demand.kept();
  // Each item that is kept costs a comparison, where a network makes a few dozen.
  const bool is_few =
      kept <= tuning.top_bytes / bytes && 2 * kept < count && (kept <= 24 || !fits || 32 * kept <= count);
  demand.method = first.as<Reduce>()->reducer == Reducer::filter ? Method::filter
                  : is_few && count >> 31 == 0                   ? Method::top_k
                  : fits                                         ? Method::network
                                                                 : Method::radix;
  if (demand.method == Method::top_k) demand.has_origins = has_tags;
  return demand;
}

std::optional<Stream> as_stream(ProgramBuilder& builder, const Statement& statement, const Readers& readers,
                                const std::vector<IndexId>& others) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  Stream stream{exprs[readers.reads[0]].operands.back(), {}, false, statement};
  if (!all_of(readers.reads, [&](ExprId id) { return exprs[id].operands.back() == stream.position; }) ||
      builder.has_reduction(stream.position))
    return std::nullopt;
  const std::vector<IndexId> loops = indices_of(statement.loops);
  if (!all_of(exprs[stream.position].free,
              [&](IndexId index) { return contains(loops, index) || program.indices[index].steps_block; }))
    return std::nullopt;
  for (const IndexId index : others) {
    const Steps steps = builder.sizes.steps(index);
    if (steps.count == 1) continue;
    const auto rest = without_term(exprs, stream.position, [&](ExprId id) { return id == exprs.index(index); });
    if (stream.mover || !rest || contains(exprs[rest->second].free, index) || std::abs(steps.step) != 1)
      return std::nullopt;
    stream.mover = index;
    stream.falls = rest->first * steps.step < 0;
  }
  std::map<ExprId, ExprId> truths;
  for (const ExprId length : readers.lengths) truths[exprs.apply(Op::less, stream.position, length)] = program.always;
  replacing(program, truths)(stream.present);
  if (any_of(parts_of(program, stream.present), [&](ExprId id) { return readers.has_length(program, id); }))
    return std::nullopt;
  return stream;
}

std::optional<Comparison> as_comparison(ProgramBuilder& builder, const Tuning& tuning, const Expr& search,
                                        const std::vector<IndexId>& loops) {
  const Exprs& exprs = builder.exprs;
  const Range range = range_of(search, 0);
  if (tuning.search_queries == 0 || !exprs[range.start].uniform() || !exprs[range.stop].uniform() ||
      builder.sizes.steps(range).count == 0)
    return std::nullopt;
  Comparison found;
  const Expr* test = &exprs[search.operands[0]];
  for (; test->is(Op::invert); test = &exprs[test->operands[0]]) found.is_negated = !found.is_negated;
  if ((!test->is(Op::less) && !test->is(Op::less_equal)) || bytes_of(exprs[test->operands[0]].type) < 4)
    return std::nullopt;
  found.is_strict = test->is(Op::less);
  found.item_is_left = contains(exprs[test->operands[0]].free, index_of(search));
  found.item = test->operands[found.item_is_left ? 0 : 1];
  found.query = test->operands[found.item_is_left ? 1 : 0];
  if (contains(exprs[found.query].free, index_of(search)) || builder.has_reduction(search.operands[0]))
    return std::nullopt;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (!contains(exprs[found.query].free, *loop) || contains(exprs[found.item].free, *loop) ||
        builder.sizes.steps(*loop).count < tuning.search_queries)
      continue;
    found.mover = *loop;
    return found;
  }
  return std::nullopt;
}

}  // namespace ricci::sequences
