#include "derive/probes.hpp"

#include "ir/uses.hpp"

namespace ricci {

std::optional<ExprId> with_finite_ranges(ProgramBuilder& builder, ExprId root) {
  Exprs& exprs = builder.exprs;
  bool is_finite = true;
  const ExprId result = Rewrite(builder.program, nullptr, [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = exprs[id];
    const auto* const reduce = expr.as<Reduce>();
    if (!reduce || builder.program.are_fixed(reduce->indices)) return id;
    const std::vector<Use> uses = uses_in(builder.program, builder.statement({}, {}, id, {}));
    std::vector<ExprId> operands = expr.operands;
    for (std::size_t k = 0; k < reduce->indices.size(); ++k) {
      const IndexId index = reduce->indices[k];
      if (builder.program.is_fixed(index)) continue;
      const auto runs_along = [&](ExprId subscript) {
        const auto form = builder.sizes.affine(subscript);
        return form && form->coefficients.contains(index);
      };
      is_finite = is_finite && any_of(uses, [&](const Use& use) {
                    const Expr& load = exprs[use.expr];
                    return load.as<Load>() && use.guards.empty() && any_of(load.operands, runs_along);
                  });
      const Range range = range_of(expr, k);
      const ExprId most = exprs.given(builder.largest_size() + 1);
      const ExprId end = exprs.apply(Op::add, range.start, exprs.apply(Op::multiply, most, range.step));
      operands[3 + 3 * k] = exprs.apply(builder.sizes.integer(range.step) > 0 ? Op::min : Op::max, range.stop, end);
    }
    return Substitution(builder.program).rebind(exprs.make(expr.node, expr.type, std::move(operands), expr.span));
  })(root);
  return is_finite ? std::optional(result) : std::nullopt;
}

std::optional<ExprId> first_bad_item(ProgramBuilder& builder, const Expr& reduction) {
  Exprs& exprs = builder.exprs;
  Presence presence = builder.presence();
  if (exprs.is_true(presence.of_items(reduction, 0))) return std::nullopt;
  const IndexId index = reduction.as<Reduce>()->indices[0];
  const bool rises = builder.sizes.integer(range_of(reduction, 0).step) > 0;
  return reduce_over(builder.program, rises ? Reducer::min : Reducer::max, {index}, exprs.index(index),
                     exprs.apply(Op::invert, presence.of_items(reduction, 1)));
}

ExprId at_item(ProgramBuilder& builder, const Expr& reduction, ExprId item) {
  Exprs& exprs = builder.exprs;
  const Range range = range_of(reduction, 0);
  const bool rises = builder.sizes.integer(range.step) > 0;
  const ExprId none = no_bad_item(exprs, rises);
  std::vector<ExprId> operands = reduction.operands;
  operands[2] = item;
  operands[3] = exprs.select(exprs.apply(Op::equal, item, none), item, exprs.plus(item, rises ? 1 : -1));
  Reduce probe = *reduction.as<Reduce>();
  probe.is_probe = true;
  const ExprId alone =
      Substitution(builder.program).rebind(exprs.make(probe, reduction.type, std::move(operands), reduction.span));
  return exprs.make(Sequence{}, reduction.type, {range.start, range.stop, alone});
}

}  // namespace ricci
