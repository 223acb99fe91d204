// Maps that test their indices near an edge, as `??` does in a stencil.

#include "lower/border.hpp"
#include "graph/extents.hpp"
#include "ir/substitute.hpp"

namespace ricci {
namespace {

bool compares_one_index(const Expr& expr) {
  return expr.formula && expr.free.size() == 1 &&
         (expr.is(Op::less) || expr.is(Op::less_equal) || expr.is(Op::equal) || expr.is(Op::not_equal));
}

/// Takes as few values as settle the test from one end of its index's range. Leaves the index narrowed.
Steps trim(Sizes& sizes, const Expr& test, const Steps& whole) {
  const IndexId index = test.free[0];
  const Steps from = sizes.steps(index);
  for (std::int64_t cut = 0; cut <= budget::border_width && 2 * (from.count - cut) > whole.count; ++cut) {
    for (const std::int64_t start : {from.start, from.at(cut)}) {
      sizes.narrow(index, Steps{start, from.step, from.count - cut});
      if (sizes.settle(test)) return sizes.steps(index);
    }
  }
  sizes.narrow(index, from);
  return from;
}

}  // namespace

bool lower_with_border(PlanBuilder& builder, Nest& nest, Lowering& lowering, const Statement& statement) {
  Exprs& exprs = builder.program.exprs;
  Sizes& sizes = builder.request.sizes;
  if (builder.can_fail() || iterations(builder, statement.loops) < builder.tuning.special_work ||
      exprs.any_under(statement.value, [](const Expr& expr) { return expr.as<Reduce>() != nullptr; }))
    return false;
  std::map<IndexId, Steps> whole;
  for (const Loop& loop : statement.loops) whole[loop.index] = sizes.steps(loop.index);
  NarrowRanges box;
  const ExprId interior = Rewrite(builder.program, nullptr, [&](ExprId /*original*/, ExprId id) {
    const Expr& test = exprs[id];
    if (!compares_one_index(test) || !whole.contains(test.free[0])) return id;
    const Steps inner = trim(sizes, test, whole[test.free[0]]);
    if (inner != whole[test.free[0]]) box[test.free[0]] = inner;
    const auto answer = sizes.settle(test);
    return answer ? exprs.boolean(*answer) : id;
  })(statement.value);
  for (const auto& [index, steps] : whole) sizes.narrow(index, std::nullopt);
  if (box.empty()) return false;

  lowering.assume(box);
  lowering.add_function(Role::value, interior);
  lowering.assume({});
  lowering.add_function(Role::border, statement.value);
  lowering.begin(Role::inside, DType::boolean);
  Reg inside = nest.literal(true, DType::boolean);
  for (const auto& [index, steps] : box) {
    const Reg position = nest.apply(Op::subtract, lowering.position(index),
                                    lowering.given((steps.start - whole[index].start) / steps.step));
    inside = nest.apply(Op::bit_and, inside,
                        nest.emit(Code::within, DType::boolean, {position, lowering.given(steps.count)}));
  }
  nest.emit(Code::result, DType::boolean, {inside});
  return true;
}

}  // namespace ricci
