#pragma once

#include "ir/op.hpp"
#include "ir/scalar.hpp"

namespace ricci {

/// What `op` means, for operands of `type`. A unary operation ignores `b`.
/// Folds constants, evaluates sizes and runs the reference interpreter; kernels have their own definitions.
[[nodiscard]] Scalar compute(Op op, DType type, const Scalar& a, const Scalar& b);

/// The value that `op` leaves any other alone with, to the bit. For a sum of floats, that is -0.
[[nodiscard]] Scalar neutral(Op op, DType type);

}  // namespace ricci
