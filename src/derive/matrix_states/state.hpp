#pragma once

#include <array>

#include "derive/matrix_states/terms.hpp"
#include "tuning/tuning.hpp"

namespace ricci::matrix_states {

/// An axis of the matrix. A gate may differ along the keys, but not along the values.
enum Side : std::uint8_t { keys, values };

[[nodiscard]] inline Side opposite(Side side) { return side == keys ? values : keys; }

/// The indices that all tables of one shape share, so that equal factors are one expression.
struct Frame {
  std::vector<std::int64_t> shape;
  std::vector<ExprId> element;  ///< an index for each axis, or 0 for one of length 1
  std::size_t time_axis = 0;
  // A step is `chunk * length + place`.
  IndexId chunk{};
  IndexId place{};
  IndexId source{};       ///< a second place
  std::int64_t tape = 1;  ///< steps whose states a thread can hold; it divides a chunk
};

/// `S[t] = gate * S[t-1] + key * value`, or the same from `S[t+1]`, in terms of a frame's indices.
struct MatrixState {
  ArrayId table{};
  Span span;
  DType type{};
  const Frame* frame = nullptr;
  bool is_backward = false;
  std::array<std::size_t, 2> axes{};  ///< of the sides
  ExprId step{};                      ///< as the program has it
  ExprId gate{};                      ///< for all steps but the first
  Term gate_term{};                   ///< what multiplies the state before
  std::array<ExprId, 2> factors{};    ///< the key and the value, for all steps
  ExprId start{};                     ///< what the first step adds those to

  [[nodiscard]] std::int64_t steps() const { return frame->shape[frame->time_axis]; }
  [[nodiscard]] std::int64_t first_step() const { return is_backward ? steps() - 1 : 0; }
  [[nodiscard]] std::int64_t last_step() const { return is_backward ? 0 : steps() - 1; }
};

class StateFinder {
 public:
  StateFinder(ProgramBuilder& builder, const Tuning& tuning) : builder_(builder), tuning_(tuning) {}

  /// None unless the statement fills a table with such a recurrence, and that is large enough.
  std::optional<MatrixState> find(const Statement& statement);

 private:
  const Frame& frame_for(const std::vector<std::int64_t>& shape, std::size_t time_axis);

  ProgramBuilder& builder_;
  const Tuning& tuning_;
  std::map<std::pair<std::vector<std::int64_t>, std::size_t>, Frame> frames_;
};

/// Whether a table of this shape has room for enough steps of a large enough matrix.
[[nodiscard]] bool may_hold_states(std::vector<std::int64_t> shape, const Tuning& tuning);

}  // namespace ricci::matrix_states
