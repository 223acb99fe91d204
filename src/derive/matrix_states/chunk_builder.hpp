#pragma once

#include "derive/matrix_states/state.hpp"
#include "ir/tree.hpp"

namespace ricci::matrix_states {

/// What the statements of all states go into.
struct Output {
  ProgramBuilder& builder;
  bool rounds_factors = false;  ///< to bfloat16
  Items items{};
  std::map<std::tuple<IndexId, ExprId, DType>, ExprId> matrices{};  ///< the loads that stand for factors
  std::map<ExprId, ExprId> peaks{};
};

/// Writes statements over one state's rows, chunks and places. An array is known by a load of it at those indices.
class ChunkBuilder {
 public:
  ChunkBuilder(Output& output, const MatrixState& matrix_state);

  ProgramBuilder& builder;
  Exprs& exprs;
  const MatrixState& state;
  std::vector<IndexId> rows;
  IndexId time;
  IndexId chunk;
  IndexId place;
  IndexId source;
  std::array<IndexId, 2> sides;
  std::int64_t direction;  ///< of the steps

  ExprId number(double value) { return builder.number(value, state.type); }
  [[nodiscard]] std::vector<IndexId> rows_and(const std::vector<IndexId>& more) const;
  /// An index's first value in a direction.
  ExprId first_of(IndexId index, std::int64_t way);
  ExprId with(ExprId root, IndexId index, ExprId value) { return builder.substitute(root, {{index, value}}); }
  ExprId shifted(ExprId root, IndexId index, std::int64_t by) {
    return with(root, index, exprs.plus(exprs.index(index), by));
  }
  /// A value of the time, at a chunk and a place. The last chunk is filled up with `padding`.
  ExprId at_place(ExprId value, ExprId padding);
  /// The program's own step at a chunk and a place, from this state.
  ExprId step_from(ExprId before);
  ExprId sum(IndexId index, ExprId a, ExprId b);

  /// A new array with an axis for each index.
  ExprId array(std::string_view name, const std::vector<IndexId>& indices, DType type);
  /// One of rows, steps and a side.
  ExprId line(std::string_view name, Side side);
  [[nodiscard]] Statement assign(ExprId element, ExprId value, const std::vector<IndexId>& loops) const;
  /// Appends a statement that has a loop for each index of the element, and returns that.
  ExprId fill(ExprId element, ExprId value);
  ExprId store(std::string_view name, const std::vector<IndexId>& indices, ExprId value) {
    return fill(array(name, indices, exprs[value].type), value);
  }
  /// A recurrence over an index, as a statement. `later` gets the element before.
  Statement recurrence(ExprId element, Loop along, ExprId first, const std::function<ExprId(ExprId)>& later);
  /// A factor of products, in memory.
  ExprId matrix(std::string_view name, Side side, ExprId value, DType type);
  [[nodiscard]] DType factor_type() const { return output_.rounds_factors ? DType::bfloat16 : state.type; }
  /// The greatest or least magnitude, in memory. NaN if any is.
  ExprId extreme(Reducer reducer, ExprId value);

  void add(auto item) { output_.items.emplace_back(std::move(item)); }
  /// Appends a branch that is taken where a stored flag holds.
  void add_branch(ExprId flag, Items body);
  /// A block with an index of its own, which stands for this one.
  Item loop(IndexId index, std::int64_t way, Items body, Runner runner = Runner::thread);
  Item threads(const std::vector<IndexId>& indices, Items body);

 private:
  [[nodiscard]] std::vector<IndexId> loops_of(ExprId element) const;
  ExprId position();

  Output& output_;
};

}  // namespace ricci::matrix_states
