#pragma once

#include "graph/group.hpp"

namespace ricci {

/// Reductions along the rows of a table of scores that is never stored: see kernels/common/chain.hpp. Each of its
/// indices counts from 0. A total is the load of an array at the chain's own point.
struct Chain {
  /// Has a line for each row, or for each column.
  struct Matrix {
    ExprId element;  ///< a load whose neighbours along the depth are neighbours in memory
    IndexId depth;
    bool of_rows;
  };

  struct Score {
    ExprId sum;        ///< of `item`, over the depth of both matrices
    ExprId item;       ///< of their elements
    std::size_t left;  ///< the matrix of the rows
    std::size_t right;
    bool may_round = false;  ///< its factors, to float16's precision
  };

  struct Peak {
    ExprId total;  ///< in a weight, it is the peak so far, or 0 while that is -inf
    ExprId item;
  };

  struct Sum {
    ExprId total;
    ExprId weight;
    ExprId filter;
    std::optional<std::size_t> values;  ///< a matrix, whose depth is the width
    bool is_scaled;
    bool may_round;  ///< its weights, to a half's precision
  };

  std::vector<IndexId> batch;
  IndexId row{};
  IndexId column{};
  std::optional<IndexId> width{};
  DType type = DType::float32;
  std::vector<Matrix> matrices{};
  std::vector<Score> scores{};
  std::optional<Peak> peak{};
  std::vector<Sum> sums{};

  [[nodiscard]] bool is_score(ExprId id) const {
    return any_of(scores, [&](const Score& score) { return score.sum == id; });
  }
  /// Whether it depends on both the row and the column.
  [[nodiscard]] bool is_paired(const Expr& expr) const {
    return contains(expr.free, row) && contains(expr.free, column);
  }
  /// The peak's, if there is one, and then the sums'.
  [[nodiscard]] std::vector<ExprId> totals() const;
  /// All that it evaluates for a pair.
  [[nodiscard]] std::vector<ExprId> items() const;
};

/// Whether its item is just the product of its matrices' elements.
[[nodiscard]] bool is_product(const Program& program, const Chain& chain, const Chain::Score& score);
[[nodiscard]] DType type_of(const PlanBuilder& builder, const Chain::Matrix& matrix);

/// Where a matrix's lines are, in elements.
struct Lines {
  BufferId buffer;
  ExprId offset;  ///< of the first, for a batch
  std::int64_t stride;
};

/// None unless the skeleton can read the matrix where it is.
[[nodiscard]] std::optional<Lines> lines_of(PlanBuilder& builder, const Chain& chain, const Chain::Matrix& matrix);

/// That a GPU's block stages, with so many rows and columns at a time.
[[nodiscard]] std::int64_t staged_bytes(const PlanBuilder& builder, const Chain& chain, std::int64_t rows,
                                        std::int64_t columns);

/// `statements` store what follows from its totals.
[[nodiscard]] Effects effects_of(const PlanBuilder& builder, const Chain& chain, std::span<const Statement> statements);

/// Throws an `InternalError` that names `pass` unless the skeleton can run it.
void verify(PlanBuilder& builder, const Chain& chain, std::string_view pass);

/// A quick test of whether the call allows chains, and a statement has the work of one.
[[nodiscard]] bool may_have_chains(PlanBuilder& builder, std::span<const Statement> statements);

}  // namespace ricci
