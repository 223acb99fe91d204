#pragma once

#include "ir/program.hpp"

namespace ricci {

/// Decides which products of reals are fused into the sum or difference that takes them. Kernels do exactly that, and
/// compilers fuse nothing, so a sum has the same bits in every kernel that computes it.
///
/// One expression has one value: a product is fused only if every product that may have the same factors stands in the
/// same sum. So in `x[j]*s - max[k](x[k]*s)`, both are rounded. What has been decided before stays.
[[nodiscard]] Program fuse_products(Program program);

}  // namespace ricci
