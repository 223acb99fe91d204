#pragma once

#include "ir/expr.hpp"

namespace ricci {

/// Whether the result, of this type, changes with the operand other than by jumps.
[[nodiscard]] bool has_slope(Op op, DType operands, std::size_t operand);

/// For min, max, fmin and fmax: whether the result is the first operand. Ties go to it.
[[nodiscard]] std::optional<ExprId> takes_first(Exprs& exprs, Op op, ExprId a, ExprId b);

/// Whether a value is the extreme that a contest has found, which may be NaN.
[[nodiscard]] ExprId attains(Exprs& exprs, ExprId value, ExprId extreme);

/// The gradient of an operand of `result = op(a, b)`, given the result's. It is linear in `gradient`. As in PyTorch,
/// the gradient of a complex number is that of its real part, plus i times that of its imaginary part.
[[nodiscard]] ExprId pull_back(Exprs& exprs, Op op, ExprId a, ExprId b, ExprId result, std::size_t operand,
                               ExprId gradient);

/// The same for a conversion from `type`.
[[nodiscard]] ExprId convert_back(Exprs& exprs, DType type, ExprId gradient);

/// An operand's part of the tangent of `result = op(a, b)`, given its own.
[[nodiscard]] ExprId push_forward(Exprs& exprs, Op op, ExprId a, ExprId b, ExprId result, std::size_t operand,
                                  ExprId tangent);

/// A reduction of `body`, over those of a product's items for which `condition` holds.
using OverItems = std::function<ExprId(Reducer reducer, ExprId body, ExprId condition)>;

/// The product of all the items but the one at `indices`, in a form whose own derivative is right at zeros too.
[[nodiscard]] ExprId other_factors(Exprs& exprs, ExprId item, const std::vector<ExprId>& indices, ExprId whole,
                                   const OverItems& over);

[[noreturn]] void refuse_derivative(const Foreign& call, Span span);

}  // namespace ricci
