#pragma once

#include <set>

#include "ir/program_builder.hpp"

namespace ricci {

/// Writes the statements that follow the forward program's own, and their blocks.
class GradientBuilder : public ProgramBuilder {
 public:
  using ProgramBuilder::ProgramBuilder;

  std::vector<Statement> statements;

  /// The most values that an index has in any step of a block. Its range must be a formula.
  std::int64_t most_values(IndexId index);

  /// Appends a statement, to the open block if there is one.
  void emit(Statement statement);
  /// Sets each element of an array.
  void fill(ArrayId array, const std::function<ExprId(const std::vector<ExprId>&)>& value_at);
  /// An array of `value` for each value of its indices, as a load. None if that array would be larger than any of the
  /// program's own, or cannot be computed ahead.
  std::optional<ExprId> store(ExprId value);

  /// Until `close_block`, statements go in a block that takes this index's values backwards.
  void open_block(IndexId index);
  void close_block() { block_.reset(); }
  [[nodiscard]] std::optional<IndexId> step() const;
  /// The blocks that run backwards are those from this one on.
  std::size_t first_backward_block = 0;
  /// Arrays that are not complete yet, so that nothing which reads them can be stored ahead.
  std::set<ArrayId> growing;

 private:
  std::optional<std::size_t> block_;
  std::size_t block_start_ = 0;
  std::set<ArrayId> written_in_block_;
  std::map<ExprId, ExprId> stored_;
};

}  // namespace ricci
