#pragma once

#include "graph/matrix_factors.hpp"
#include "lower/lowering.hpp"

namespace ricci {

/// For a comparison of affine integers that are far within 32 bits, the form that is at least 0 where it holds.
[[nodiscard]] std::optional<Affine> gap_of(const PlanBuilder& builder, ExprId comparison);

/// The load that a tile reads in runs for one of its factors: see kernels/common/tile.hpp.
class TileSource {
 public:
  /// The largest load of the factor, if it has any.
  [[nodiscard]] static std::optional<TileSource> of(PlanBuilder& builder, const MatrixFactor& factor);

  [[nodiscard]] ExprId load() const { return load_; }
  [[nodiscard]] BufferId buffer() const { return buffer_; }
  [[nodiscard]] std::int64_t run_length() const { return run_length_; }
  /// In elements. Where a subscript is not affine, as if it moved by one.
  [[nodiscard]] std::int64_t stride(IndexId index) const;
  /// Whether elements along the index are evenly spaced, and all there or all missing.
  [[nodiscard]] bool has_runs(IndexId index) const;
  /// Whether they are also aligned neighbours. With `at_best`, as if the buffer's address were aligned.
  [[nodiscard]] bool has_packs(IndexId index, bool at_best) const;
  /// Whether the factor is the element all along such a run, or else 0.
  [[nodiscard]] bool is_factor(IndexId index) const;

  /// The offset of a run's first element, whether the run is to be read, and its stride. Terms without the `depth` come
  /// first, so that a compiler keeps their sum from one chunk to the next.
  [[nodiscard]] std::array<ExprId, 3> address(IndexId run, const std::vector<IndexId>& depth) const;

 private:
  TileSource(PlanBuilder& builder, ExprId load, const MatrixFactor& factor);

  [[nodiscard]] const Buffer& memory() const { return builder_->plan.buffers[buffer_]; }
  [[nodiscard]] const std::vector<ExprId>& subscripts() const { return builder_->program[load_].operands; }
  [[nodiscard]] ExprId presence(IndexId run, const std::vector<IndexId>& depth) const;

  PlanBuilder* builder_;
  ExprId load_;
  BufferId buffer_;
  std::int64_t run_length_;
  std::vector<ExprId> guards_;  ///< without which the factor is 0
  bool is_bare_;                ///< under those, it is the load
  Affine offset_;               ///< of the subscripts that are affine
  std::vector<std::size_t> other_axes_;
};

}  // namespace ricci
