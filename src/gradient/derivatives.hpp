#pragma once

#include "ir/expr.hpp"

namespace ricci {

/// Whether the result, of this type, changes with the operand other than by jumps.
[[nodiscard]] bool has_slope(Op op, DType operands, std::size_t operand);

/// For min, max, fmin and fmax: whether the result is the first operand. Ties go to it.
[[nodiscard]] std::optional<ExprId> takes_first(Exprs& exprs, Op op, ExprId a, ExprId b);

/// The gradient of an operand of `result = op(a, b)`, given the result's. It is linear in `gradient`. As in PyTorch,
/// the gradient of a complex number is that of its real part, plus i times that of its imaginary part.
[[nodiscard]] ExprId pull_back(Exprs& exprs, Op op, ExprId a, ExprId b, ExprId result, std::size_t operand,
                               ExprId gradient);

/// The same for a conversion from `type`.
[[nodiscard]] ExprId convert_back(Exprs& exprs, DType type, ExprId gradient);

}  // namespace ricci
