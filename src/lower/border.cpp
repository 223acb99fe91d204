// Maps that test their indices near an edge, as `??` does in a stencil.

#include "lower/border.hpp"
namespace ricci {

bool lower_with_border(PlanBuilder& builder, Nest& nest, Lowering& lowering, std::span<const Statement> map) {
  const auto interior = find_interior(builder, map);
  if (!interior) return false;
  lowering.assume(interior->box);
  lowering.add_function(Role::value, interior->values);
  lowering.assume({});
  std::vector<ExprId> values;
  for (const Statement& statement : map) values.push_back(statement.value);
  lowering.add_function(Role::border, values);

  lowering.begin(Role::inside, DType::boolean);
  Reg inside = nest.literal(true, DType::boolean);
  for (const auto& [index, steps] : interior->box) {
    const Reg position =
        nest.apply(Op::subtract, lowering.position(index),
                   lowering.given((steps.start - builder.request.sizes.steps(index).start) / steps.step));
    inside = nest.apply(Op::bit_and, inside,
                        nest.emit(Code::within, DType::boolean, {position, lowering.given(steps.count)}));
  }
  nest.emit(Code::result, DType::boolean, {inside});
  return true;
}

}  // namespace ricci
