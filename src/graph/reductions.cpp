#include "graph/reductions.hpp"

#include "ir/contents.hpp"

namespace ricci {

bool suits_tiles(const PlanBuilder& builder, const Expr& expr, std::int64_t items) {
  const Reduce& reduce = *expr.as<Reduce>();
  return is_fold(reduce.reducer) && (!rounds_as_grouped(expr) || builder.request.options.regroup) &&
         fixed_count(builder, reduce.indices) >= std::max<std::int64_t>(items, 1);
}

bool suits_skeleton(const PlanBuilder& builder, const Expr& expr, std::int64_t items) {
  return suits_tiles(builder, expr, items) && !builder.program.is_in_order(*expr.as<Reduce>());
}

bool suits_ragged(const PlanBuilder& builder, const Expr& expr) {
  const Reduce& reduce = *expr.as<Reduce>();
  const bool may_regroup =
      !rounds_as_grouped(expr) || (builder.request.options.regroup && !builder.program.is_in_order(reduce));
  // `any` and `all` stop at their answer.
  return is_fold(reduce.reducer) && may_regroup && reduce.indices.size() == 1 &&
         !builder.program.is_fixed(reduce.indices[0]) && !reduce.is_probe && !gives_index(reduce.reducer) &&
         expr.type != DType::boolean;
}

bool needs_order(const Program& program, const Expr& reduction) {
  return is_float_product(reduction) || program.is_in_order(*reduction.as<Reduce>());
}

std::optional<IndexId> index_of_gathered_rows(const PlanBuilder& builder, const Expr& reduction) {
  const Program& program = builder.program;
  const std::vector<IndexId>& indices = reduction.as<Reduce>()->indices;
  const std::int64_t count = builder.count(indices[0]);
  if (!builder.is_gpu() || indices.size() > 1 || !program.is_fixed(indices[0]) || count % 4 != 0 ||
      builder.request.sizes.steps(indices[0]) != Steps{0, 1, count})
    return std::nullopt;
  const bool gathers = program.exprs.any_under(reduction.operands[0], [&](const Expr& load) {
    return load.as<Load>() && load.operands.size() > 1 && !program[load.operands[0]].formula &&
           program[load.operands.back()].as<IndexValue>() && program[load.operands.back()].free == indices &&
           builder.buffer_of(load.as<Load>()->array).strides.back() == 1;
  });
  return gathers ? std::optional(indices[0]) : std::nullopt;
}

bool is_harmless(const PlanBuilder& builder, ExprId id) {
  return !builder.can_fail() && !builder.program.exprs.any_under(id, [&](const Expr& expr) {
    return expr.as<Foreign>() || has_varying_range(builder.program, expr);
  });
}

}  // namespace ricci
