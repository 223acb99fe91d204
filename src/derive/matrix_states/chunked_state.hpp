#pragma once

#include "derive/matrix_states/chunk_builder.hpp"

// Yang et al., "Gated Linear Attention Transformers with Hardware-Efficient Training", 2023, and Dao and Gu,
// "Transformers are SSMs", 2024.

namespace ricci::matrix_states {

/// Writes the statements for what is read of a state, each when it is first asked for. What it returns is a load in
/// terms of the frame's indices.
class ChunkedState {
 public:
  /// Writes the states that enter the chunks.
  ChunkedState(Output& output, const MatrixState& state);

  [[nodiscard]] ExprId last_state() const { return last_; }
  /// The sum along one side of the state times a query.
  ExprId read(Side side, ExprId query);
  /// The sum along the values of this state before a step, times one that runs backwards through the same gates: the
  /// gradient of the gate. If it `is_scaled` by the gate, only that product need be accurate.
  ExprId overlap(ChunkedState& adjoint, bool is_scaled);

 private:
  [[nodiscard]] bool gates_each_key() const;
  /// Those of the rows and the keys that the gate has, around these.
  [[nodiscard]] std::vector<IndexId> gate_indices(const std::vector<IndexId>& middle) const;
  ExprId at_most(ExprId value, double exponent);
  ExprId at_least(ExprId value, double exponent);
  ExprId by_time(ExprId line);
  ExprId value_matrix();

  void multiply_gates();
  void scan_chunks();
  void scan_in_order();
  void centre();
  ExprId decay_between();
  ExprId reading(Side side, ExprId query);
  ExprId leaves_range(ExprId query);
  void read_in_order(ExprId result, Side side, ExprId query);
  void overlap_in_order(ChunkedState& adjoint, ExprId result, ExprId flag);

  ChunkBuilder out_;
  Exprs& exprs_;
  ExprId one_;
  ExprId gate_;
  std::array<ExprId, 2> factors_;
  ExprId prefix_;  ///< the product of a chunk's gates up to and with a place
  ExprId suffix_;  ///< and after it
  ExprId total_;
  ExprId entering_{};
  ExprId last_{};
  ExprId is_doubtful_{};  ///< so that all steps are taken in order

  // What readings share. With a gate for each key, the decay between two places is a ratio of their `rise_`.
  std::optional<ExprId> centred_;  ///< `entering_` as a factor
  ExprId rise_;
  ExprId least_centre_;
  std::map<std::pair<Side, ExprId>, ExprId> readings_;
  std::map<std::pair<const ChunkedState*, bool>, ExprId> overlaps_;
};

}  // namespace ricci::matrix_states
