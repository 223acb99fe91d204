#pragma once

#include "graph/tile_sides.hpp"

namespace ricci {

struct MatrixFactor {
  ExprId value{};  ///< 0 where the sum's filter leaves this side no item
  DType type = DType::bfloat16;
  bool is_exact = true;  ///< the type holds its values
};

/// A sum of products as a processor's matrix instructions take it.
struct MatrixFactors {
  std::array<MatrixFactor, 2> sides;  ///< the row's and the column's
  ExprId has_items{};                 ///< what the filter says of a total, whatever the depth
  std::vector<ExprId> filters;        ///< its other parts
  bool is_filtered = false;           ///< a float factor is 0 where the other need not be finite
  std::int64_t most_depth = 0;        ///< that one total can take
};

/// For a nest with this tile. None unless the device has instructions for its pair's types, and it is large enough. If
/// all its targets end in halves, a GPU may round a computed factor to the precision of the other.
[[nodiscard]] std::optional<MatrixFactors> find_matrix_factors(PlanBuilder& builder, std::span<const Statement> nest,
                                                               const TileSides& sides);

/// Whether a CPU's tiles would use matrix instructions for the sum, which its BLAS does not.
[[nodiscard]] bool is_faster_in_tiles(PlanBuilder& builder, ExprId sum, const ContractionAxes& axes);

/// The value under any conversions that keep it, and under any choices between it and 0, whose conditions are added to
/// `guards`, an `and`'s parts one by one.
[[nodiscard]] ExprId under_guards(const PlanBuilder& builder, ExprId value, std::vector<ExprId>& guards);

}  // namespace ricci
