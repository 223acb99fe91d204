#pragma once

#include "raise/tree_builder.hpp"

namespace ricci {

/// A range from data, such as `range(ptr[i], ptr[i+1])`, at whose values each step of a loop writes.
struct Segments {
  Range range;
  ExprId are_apart;  ///< a test that they follow each other, from 0 or more

  /// Whether the subscript is an index with that range.
  [[nodiscard]] bool holds(const Program& program, ExprId subscript) const;
};

[[nodiscard]] std::optional<Segments> segments_of(TreeBuilder& builder, const Control& loop);

}  // namespace ricci
