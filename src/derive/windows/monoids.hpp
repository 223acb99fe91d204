#pragma once

#include <optional>
#include <vector>

#include "derive/windows/quantity.hpp"

// The monoids that windows are made of, as expressions. None has an inverse, so an item that is left out of a summary
// leaves no trace in it.

namespace ricci::windows {

/// The values that stand for some items.
using WindowSummary = std::vector<ExprId>;

/// All are commutative. Each value of a join follows from the same and earlier values of its sides, so each is a
/// recurrence of its own, which has an algebra unless it is a `scaled_product`'s.
struct WindowMonoid {
  enum class Family : std::uint8_t {
    plain,           ///< `op` of the items
    scaled_product,  ///< of reals: a product near 1, and the power of a large number that has been taken out of it
    position,        ///< `op` of the first items, and the least second item that has it; if `is_reversed`, the greatest
    /// Of one or two reals: a count; for each, a pivot that is one of them, and their sum less that; then the sum of
    /// their centred squares or products. Chan, Golub and LeVeque (1983), on shifted data.
    moments,
    /// Of a weight and a real: the greatest size of a weight; its real, as a pivot; the sum of the weights; and that of
    /// each times its real less the pivot. So a huge real whose weight is 0 leaves no trace.
    weighted,
    exponentials,  ///< of `a * exp(b)`: the greatest `b`, and their sum over its exponential
  };

  Family family = Family::plain;
  Op op = Op::add;
  bool is_reversed = false;
  bool is_dense = false;  ///< no summary is of nothing
  DType count_type = DType::int64;

  bool operator==(const WindowMonoid&) const = default;

  /// The summary of one item, or where the filter fails, of none.
  [[nodiscard]] WindowSummary lift(Exprs& exprs, const std::vector<ExprId>& items, ExprId filter) const;
  /// A running total belongs on the left.
  [[nodiscard]] WindowSummary join(Exprs& exprs, const WindowSummary& left, const WindowSummary& right) const;
  /// The values of the join of `count` summaries that follow from the leftmost alone.
  [[nodiscard]] std::vector<std::optional<ExprId>> foreseen(Exprs& exprs, const WindowSummary& leftmost,
                                                            ExprId count) const;
};

[[nodiscard]] ExprId product_in(Exprs& exprs, const WindowSummary& scaled_product);
/// `otherwise` if there was no item.
[[nodiscard]] ExprId position_in(Exprs& exprs, const WindowMonoid& monoid, const WindowSummary& position,
                                 ExprId otherwise);
/// The sum of `item - centre`.
[[nodiscard]] ExprId centred_sum_in(Exprs& exprs, const WindowSummary& moments, ExprId centre);
/// The sum of `weight * (item - centre)`. It is not finite if any of those is not.
[[nodiscard]] ExprId weighted_sum_in(Exprs& exprs, const WindowSummary& weighted, ExprId centre);
/// The sum of the squares or products of `item - centre`, with the items' own mean for a centre that is none. Squares,
/// and products about a mean, have the loop's infinities and NaNs; other products are at least not finite then.
[[nodiscard]] ExprId centred_products_in(Exprs& exprs, const WindowSummary& moments,
                                         const std::vector<std::optional<ExprId>>& centres);

}  // namespace ricci::windows
