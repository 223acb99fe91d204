#pragma once

#include "graph/group.hpp"

namespace ricci::chains {

/// What the operations so far have written, and which arrays can be replaced by their formulas.
class Definitions {
 public:
  /// Those that are `pinned` are stored in any case.
  Definitions(PlanBuilder& builder, const Graph& operations, const std::set<ArrayId>& pinned);

  /// In order.
  void add(const Group& operation, std::size_t position);
  void note_write(ArrayId array, std::size_t position) { written_at_[array] = position; }

  /// Whether the operation alone writes all of a new array, by one statement.
  [[nodiscard]] bool defines(const Group& operation) const;
  /// What the load would read, if that can still be computed. Weakens `reads` to those of its statement.
  std::optional<ExprId> value_of(ExprId load, Reads& reads);
  /// Whether the expression reads what has been written at this position or later.
  [[nodiscard]] bool is_later(ExprId id, std::size_t position) const;

 private:
  struct Definition {
    Statement statement;
    Reads reads;
    std::size_t position;
  };

  PlanBuilder& builder_;
  const std::set<ArrayId>& pinned_;
  std::map<ArrayId, int> writers_;
  std::map<ArrayId, Definition> definitions_;
  std::map<ArrayId, std::size_t> written_at_;
  std::map<ExprId, ExprId> values_;
};

}  // namespace ricci::chains
