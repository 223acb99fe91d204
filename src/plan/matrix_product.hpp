#pragma once

#include <array>
#include <cstdint>

#include "ricci/view.hpp"

namespace ricci {

/// `C[m,n] = sum[k](A[m,k] * B[k,n])` for each of a batch, in a BLAS's terms. Every number fits 32 bits but the strides
/// of the batch.
struct MatrixProduct {
  struct Matrix {
    DType type = DType::float32;
    bool transposed = false;   ///< column-major; never C
    std::int64_t leading = 0;  ///< the stride that is not 1
    std::int64_t batch_stride = 0;
  };
  static constexpr std::int64_t gpu_workspace_bytes = 32 << 20;

  std::array<Matrix, 3> matrices;  ///< A, B and C
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  std::int64_t batches = 0;
  bool tf32 = false;
  bool accumulates = false;  ///< the product is added to C
};

/// A, B, C, and on a GPU, the workspace.
using ProductMemory = std::array<void*, 4>;

}  // namespace ricci
