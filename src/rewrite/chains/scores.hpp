#pragma once

#include "plan/builder.hpp"

// A score is a sum over a depth, of an item of one row's and one column's value there.

namespace ricci::chains {

struct Sides {
  ExprId left;
  ExprId right;
  ExprId item;
};

/// Whether its range is fixed, with a step of 1.
[[nodiscard]] bool counts_up(const PlanBuilder& builder, IndexId index);

/// None unless the reduction is a score.
[[nodiscard]] std::optional<Sides> sides_of(PlanBuilder& builder, ExprId reduction, IndexId row, IndexId column);

/// An item as a product, of which some conditions may make 0.
struct Factors {
  std::vector<ExprId> with;  ///< the index
  std::vector<ExprId> without;
  std::vector<ExprId> divisors;  ///< which are without it too
  std::vector<ExprId> conditions;

  /// All that is without the index, as one number.
  [[nodiscard]] ExprId rest(Exprs& exprs) const;
};

/// It looks into each product, quotient and choice that has the index and for which `splits` holds.
[[nodiscard]] Factors factors_by(PlanBuilder& builder, ExprId item, IndexId index,
                                 const std::function<bool(const Expr&)>& splits);

/// `sum[depth](item if filter)`, as a plain sum, `with`, that is the first of the factors `without` the depth. None if
/// the depth cannot be a score's, or if nothing is outside.
[[nodiscard]] std::optional<Factors> factored_sum(PlanBuilder& builder, IndexId depth, ExprId item, ExprId filter);

}  // namespace ricci::chains
