#pragma once

#include "ir/op.hpp"
#include "ir/scalar.hpp"

namespace ricci {

/// What `op` means, for operands of `type`. A unary operation ignores `b`.
/// Folds constants, evaluates sizes and runs the reference interpreter; kernels have their own definitions.
[[nodiscard]] Scalar compute(Op op, DType type, const Scalar& a, const Scalar& b);

}  // namespace ricci
