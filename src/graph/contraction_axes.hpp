#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// The indices of a contraction. Nothing that it reads depends on both a row and a column.
struct ContractionAxes {
  std::vector<IndexId> batch;
  std::vector<IndexId> rows;
  std::vector<IndexId> columns;
  std::vector<IndexId> depth;
};

/// The outermost loads and reductions.
[[nodiscard]] std::vector<ExprId> reads_under(const Program& program, const std::vector<ExprId>& roots);

/// Those of a reduction's item and filter.
[[nodiscard]] std::vector<ExprId> reads_of(const Program& program, const Expr& reduction);
/// The factors of a product, or the expression itself.
[[nodiscard]] std::vector<ExprId> factors_of(const Program& program, ExprId id);
[[nodiscard]] ExprId product_of(Exprs& exprs, const std::vector<ExprId>& factors);

/// Whether no read has an element of its own for each item of each output.
[[nodiscard]] bool is_contraction(const Program& program, const Expr& reduction);

/// The sides, if some outputs share a read that runs along the depth. Later `outputs` are preferred as columns.
/// All ranges must be fixed.
[[nodiscard]] std::optional<ContractionAxes> find_contraction_axes(const PlanBuilder& builder,
                                                                   const std::vector<ExprId>& reads,
                                                                   const std::vector<IndexId>& outputs,
                                                                   const std::vector<IndexId>& depth);
/// The same, with the columns given.
[[nodiscard]] ContractionAxes axes_with(const PlanBuilder& builder, const std::vector<ExprId>& reads,
                                        const std::vector<IndexId>& outputs, std::vector<IndexId> columns,
                                        const std::vector<IndexId>& depth);

/// In order of falling stride.
[[nodiscard]] std::vector<IndexId> by_stride(std::vector<IndexId> indices, const Affine& offset);

}  // namespace ricci
