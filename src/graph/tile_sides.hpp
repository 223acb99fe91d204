#pragma once

#include "graph/contraction_axes.hpp"

namespace ricci {

/// A reduction that a skeleton runs, with its item and its filter in the skeleton's indices.
struct Pass {
  ExprId reduction{};
  ExprId item{};
  ExprId filter{};
};

/// What a tile stages for its rows and its columns, and what is left to do for each pair.
struct TileSides {
  ContractionAxes axes;
  std::vector<Pass> pairs;  ///< the passes themselves, or a reduction inside the one pass
  bool is_nested = false;
  std::array<std::vector<ExprId>, 2> leaves;  ///< the largest parts that belong to one side
};

/// None unless the passes' outputs share what they read. `outputs` are in order of the target's falling stride, and
/// `inner` are the passes' indices.
[[nodiscard]] std::optional<TileSides> find_tile_sides(PlanBuilder& builder, const std::vector<Pass>& passes,
                                                       const std::vector<IndexId>& outputs,
                                                       const std::vector<IndexId>& inner);

}  // namespace ricci
