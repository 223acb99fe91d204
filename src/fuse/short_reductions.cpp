

#include "fuse/short_reductions.hpp"
#include "classify/unroll.hpp"
#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"
#include "graph/group.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

/// Whether threads or lanes are better spent on the outputs than on the reduction's few items.
bool is_short(const PlanBuilder& builder, const Statement& statement, const Use& use, bool is_forced) {
  const Program& program = builder.program;
  const Expr& expr = program[use.expr];
  const Reduce& reduce = *expr.as<Reduce>();
  const auto items = fixed_count(builder, reduce.indices);
  const std::vector<ExprId> reads = reads_of(program, expr);
  if (!items || !is_fold(reduce.reducer) || reduce.is_shared || (items == 0 && needs_items(reduce.reducer)) ||
      reduce.reducer == Reducer::logsumexp || reduce.rescales ||
      (reduce.reducer == Reducer::prod && kind_of(expr.type) == Kind::complex) ||
      any_of(reads, [&](ExprId id) { return program[id].as<Reduce>() && depends_on(program[id], reduce.indices); }))
    return false;
  if (*items < builder.tuning.reduce_items || (is_forced && *items <= builder.tuning.tuple_items)) return true;
  const auto is_repeated_by = [&](IndexId index) { return !contains(expr.free, index); };
  if (any_of(use.within, is_repeated_by) || any_of(statement.loops, [&](const Loop& loop) {
        return builder.count(loop.index) > 1 && is_repeated_by(loop.index);
      }))
    return false;
  const bool slides = any_of(reads, [&](ExprId id) {
    return program[id].as<Load>() && any_of(program[id].operands, [&](ExprId subscript) {
             return depends_on(program[subscript], reduce.indices) && depends_on(program[subscript], expr.free);
           });
  });
  if (slides) return *items <= builder.tuning.window_items;
  return *items <= builder.tuning.unroll_items && (!use.within.empty() || !builder.is_gpu()) &&
         (!use.within.empty() || !is_contraction(program, expr));
}

}  // namespace

bool write_out_short_reductions(PlanBuilder& builder, std::span<Statement> nest, bool is_forced) {
  Exprs& exprs = builder.program.exprs;
  const Statement all = together(builder.program, nest);
  // The code of a small statement is better shared between sizes.
  if (!is_forced && work_of(builder, all) < static_cast<double>(builder.tuning.special_work)) return false;
  std::set<ExprId> chosen;
  for (const Use& use : uses_in(builder.program, all)) {
    if (exprs[use.expr].as<Reduce>() && is_short(builder, all, use, is_forced)) chosen.insert(use.expr);
  }
  if (chosen.empty()) return false;
  Unroller unroller(
      builder.program, builder.request.sizes, [](ExprId load) { return load; },
      [&](ExprId id) {
        return chosen.contains(id) ? fixed_count(builder, exprs[id].as<Reduce>()->indices).value() : -1;
      });
  std::vector<ExprId> values;
  for (const Statement& statement : nest) values.push_back(unroller(statement.value));
  if (unroller.has_failed()) return false;
  for (std::size_t k = 0; k < nest.size(); ++k) nest[k].value = values[k];
  return true;
}

}  // namespace ricci
