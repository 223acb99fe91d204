#pragma once

#include "graph/contraction_axes.hpp"

namespace ricci {

/// A sum of products as the matrices A, B and C of a BLAS.
struct LibraryProduct {
  ExprId sum{};
  ContractionAxes axes;
  std::array<ExprId, 2> operands{};  ///< the elements of A and B
  bool accumulates = false;          ///< its statement adds it to what C holds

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

/// The product that is all of a statement's value, or all that it adds to its target.
[[nodiscard]] std::optional<LibraryProduct> find_whole_product(PlanBuilder& builder, const Statement& statement,
                                                               const std::vector<IndexId>& outputs);

/// A sum with a filter on one factor, as a product in which that factor is 0 wherever the filter fails. That is the
/// same sum unless it is NaN, which 0 times an infinity may have made it.
[[nodiscard]] std::optional<LibraryProduct> find_masked_product(PlanBuilder& builder, ExprId reduction,
                                                                const std::vector<IndexId>& outputs);

/// The type in which a BLAS takes both factors. On a GPU, halves that are not held wider are multiplied as they are,
/// and added in float32; and beside a bfloat16, any factor becomes one if the target of the statement at `origin` ends
/// in a half.
[[nodiscard]] DType factor_type(const PlanBuilder& builder, const LibraryProduct& product, std::size_t origin);

/// Whether a BLAS may round float32 factors to tf32, which has the precision of a float16 and the range of a float32.
[[nodiscard]] bool takes_tf32(const PlanBuilder& builder, const LibraryProduct& product, std::size_t origin);

}  // namespace ricci
