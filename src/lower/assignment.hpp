#pragma once

#include "graph/shape.hpp"
#include "lower/lowering.hpp"

namespace ricci {

/// A nest, its shape, and where its values go.
struct Assignment {
  std::span<const Statement> statements;
  std::vector<Stored> targets;  ///< one for each
  Shape shape;
  std::string_view purpose{};
  std::span<const Statement> column_sums{};  ///< see `Group`

  /// Of the statements at the inner points, or of those at the outer points.
  [[nodiscard]] std::vector<ExprId> values(bool inner) const;
  [[nodiscard]] std::vector<Stored> targets_at(bool inner) const;
  /// Those of the shape's passes.
  [[nodiscard]] std::vector<ExprId> totals() const;
};

void add_stores(Nest& nest, const Lowering& lowering, const std::vector<Stored>& targets);

}  // namespace ricci
