#pragma once

#include "graph/library_product.hpp"
#include "graph/tile_sides.hpp"

namespace ricci {

/// Which skeleton takes a nest, and which of its reductions that skeleton runs. The others are loops inside its body.
struct Shape {
  enum class Kind : std::uint8_t {
    map,
    reduce,  ///< one traversal feeds all the passes
    rows,    ///< each pass is a traversal, and may use the totals of those before it
    tile,
    library,
    ragged,
  };

  Kind kind = Kind::map;
  std::vector<IndexId> outer{};
  std::vector<IndexId> inner{};  ///< of the passes. Some statements may have them as loops too
  std::vector<Pass> passes{};
  bool is_guarded = false;  ///< a pass runs where a branch would have kept it from running
  std::optional<TileSides> tile{};
  std::optional<LibraryProduct> product{};

  [[nodiscard]] bool runs(ExprId reduction) const;
  /// Whether the statement has an element for each item of the passes.
  [[nodiscard]] bool is_inner(const Statement& statement) const { return statement.loops.size() > outer.size(); }
};

/// None if the statements' loops differ in a way that no skeleton has room for. One statement always has a shape.
[[nodiscard]] std::optional<Shape> shape_of(PlanBuilder& builder, std::span<const Statement> nest);

/// A reduction that needs a kernel of its own, since its statement's would repeat it, or give it too few threads.
struct LooseReduction {
  ExprId reduction{};
  std::vector<IndexId> indices;  ///< for which it has totals, in the order in which to store them
  bool is_guarded = false;
};

/// The outermost ones. `shape` is null if the statements are no nest.
[[nodiscard]] std::vector<LooseReduction> loose_reductions(PlanBuilder& builder, std::span<const Statement> statements,
                                                           const Shape* shape);

/// The indices of its loops, in order of its target's falling stride.
[[nodiscard]] std::vector<IndexId> outputs_by_stride(const PlanBuilder& builder, const Statement& statement);

/// In bytes: how far an element moves with each step of an index.
[[nodiscard]] double stride_along(const PlanBuilder& builder, ArrayId array, const std::vector<ExprId>& subscripts,
                                  IndexId index);

}  // namespace ricci
