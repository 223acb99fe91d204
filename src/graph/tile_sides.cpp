#include "graph/tile_sides.hpp"

#include "graph/extents.hpp"
#include "graph/library_product.hpp"
#include "graph/reductions.hpp"
#include "ir/contents.hpp"

namespace ricci {
namespace {

/// A side is staged whatever a pair's branches will want of it, and the user's C++ must not see what those keep from
/// it.
bool can_be_staged(const PlanBuilder& builder, ExprId reduction) {
  const Exprs& exprs = builder.program.exprs;
  bool is_foreign = false;
  bool branches = false;
  bool varies = false;
  exprs.for_each_under(reduction, [&](const Expr& expr) {
    is_foreign = is_foreign || expr.as<Foreign>();
    branches = branches || expr.as<Select>() || (expr.as<Reduce>() && !exprs.is_true(expr.operands[1]));
    varies = varies || has_varying_range(builder.program, expr);
  });
  return !varies && !(is_foreign && branches);
}

std::vector<ExprId> reads_of_passes(const Program& program, const std::vector<Pass>& passes) {
  std::vector<ExprId> roots;
  for (const Pass& pass : passes) roots.insert(roots.end(), {pass.item, pass.filter});
  return reads_under(program, roots);
}

/// A reduction inside the pass that has a total for each of its items.
std::optional<ExprId> paired_inside(PlanBuilder& builder, const Pass& pass, std::vector<IndexId> around) {
  const Expr& main = builder.program[pass.reduction];
  const std::vector<IndexId>& own = main.as<Reduce>()->indices;
  around.insert(around.end(), own.begin(), own.end());
  for (const ExprId id : reads_of(builder.program, main)) {
    const Expr& inner = builder.program[id];
    if (inner.as<Reduce>() && suits_tiles(builder, inner, 2) && inner.free.size() == main.free.size() + own.size() &&
        !find_library_product(builder, id, around))
      return id;
  }
  return std::nullopt;
}

bool pays_to_tile(const PlanBuilder& builder, const TileSides& sides, const std::vector<ExprId>& reads) {
  const ContractionAxes& axes = sides.axes;
  const Tuning& tuning = builder.tuning;
  const auto count = [&](const std::vector<IndexId>& indices) { return points_of(builder, indices); };
  const std::int64_t pairs = saturating_product(std::array{count(axes.rows), count(axes.columns)});
  // With one row, only columns whose values stay in registers gain anything.
  const bool streams = any_of(reads, [&](ExprId id) {
    return depends_on(builder.program[id], axes.columns) && depends_on(builder.program[id], axes.depth);
  });
  return count(axes.columns) >= tuning.tile_columns && pairs >= 4 * tuning.tile_columns &&
         !(axes.rows.empty() && (streams || sides.is_nested)) &&
         saturating_product(std::array{count(axes.batch), pairs, count(axes.depth)}) >= tuning.special_work;
}

bool find_leaves(const Program& program, ExprId id, TileSides& sides, std::set<ExprId>& seen) {
  const Expr& expr = program[id];
  if (expr.uniform() || !seen.insert(id).second) return true;
  const ContractionAxes& axes = sides.axes;
  const bool of_row = !depends_on(expr, axes.columns);
  if (!expr.is_fused() && (of_row || !depends_on(expr, axes.rows.empty() ? axes.depth : axes.rows))) {
    sides.leaves[of_row ? 0 : 1].push_back(id);
    return true;
  }
  return !expr.as<Load>() && !expr.as<Reduce>() &&
         all_of(expr.operands, [&](ExprId part) { return find_leaves(program, part, sides, seen); });
}

}  // namespace

std::optional<TileSides> find_tile_sides(PlanBuilder& builder, const std::vector<Pass>& passes,
                                         const std::vector<IndexId>& outputs, const std::vector<IndexId>& inner) {
  const Program& program = builder.program;
  if (builder.can_fail() || !all_of(passes, [&](const Pass& pass) { return can_be_staged(builder, pass.reduction); }))
    return std::nullopt;
  const auto paired = passes.size() == 1 ? paired_inside(builder, passes[0], outputs) : std::nullopt;
  if (paired && needs_order(program, program[passes[0].reduction])) return std::nullopt;

  TileSides sides{.pairs = passes, .is_nested = paired.has_value()};
  const ExprId pair = paired.value_or(passes[0].reduction);
  if (paired) sides.pairs = {{pair, program[pair].operands[0], program[pair].operands[1]}};
  const std::vector<ExprId> reads = reads_of_passes(program, sides.pairs);
  const auto axes = paired ? axes_with(builder, reads, outputs, inner, program[pair].as<Reduce>()->indices)
                           : find_contraction_axes(builder, reads, outputs, inner);
  if (!axes) return std::nullopt;
  sides.axes = *axes;

  std::set<ExprId> seen;
  const auto splits = [&](const Pass& pair) {
    return find_leaves(program, pair.filter, sides, seen) && find_leaves(program, pair.item, sides, seen);
  };
  const auto fits = [&](const std::vector<ExprId>& leaves) {
    std::int64_t bytes = 0;
    for (const ExprId id : leaves) bytes += bytes_of(program[id].type);
    return bytes <= builder.tuning.tile_side_bytes;
  };
  const bool tiles = pays_to_tile(builder, sides, reads) && all_of(sides.pairs, splits) && all_of(sides.leaves, fits);
  return tiles ? std::optional(std::move(sides)) : std::nullopt;
}

}  // namespace ricci
