#pragma once

#include "graph/contraction_axes.hpp"

namespace ricci {

/// A sum of products as the matrices A, B and C of a BLAS.
struct LibraryProduct {
  ExprId sum{};
  ContractionAxes axes;
  std::array<ExprId, 2> operands{};  ///< the elements of A and B

  /// The rows and the columns of a matrix.
  [[nodiscard]] std::array<const std::vector<IndexId>*, 2> axes_of(std::size_t matrix) const {
    return {matrix == 1 ? &axes.depth : &axes.rows, matrix == 0 ? &axes.depth : &axes.columns};
  }
  /// The batch, and then those.
  [[nodiscard]] std::vector<IndexId> indices_of(std::size_t matrix) const;
};

/// None unless the reduction is worth a library call. `outputs` has the indices around it, by falling stride.
[[nodiscard]] std::optional<LibraryProduct> find_library_product(PlanBuilder& builder, ExprId reduction,
                                                                 std::vector<IndexId> outputs);

}  // namespace ricci
