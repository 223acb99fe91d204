#pragma once

#include <map>
#include <optional>

#include "check/expr_builder.hpp"

namespace ricci {

/// `offset + sum of coefficient * index`, where the host knows the offset and the coefficients.
struct AffineSubscript {
  ExprId offset;
  std::map<IndexId, ExprId> coefficients;

  /// The index, if the subscript is nothing else.
  [[nodiscard]] std::optional<IndexId> whole(const Exprs& exprs) const;
};

inline constexpr auto no_array = static_cast<ArrayId>(~0U);

/// One subscript of one element that a statement reads or writes.
struct Access {
  term::Element element;
  std::size_t axis;
  Span span;
  std::optional<AffineSubscript> form;
  std::optional<TermId> sequence{};  ///< if it is the position in one, rather than a subscript of an array
};

/// Refuses subscripts that are not integers.
[[nodiscard]] std::vector<Access> accesses_of(const Resolved& resolved, const ResolvedStatement& statement,
                                              ExprBuilder& builder, Exprs& exprs);

/// The least or greatest value of `coefficient * index` over a range that is not empty.
[[nodiscard]] ExprId extreme(Exprs& exprs, Op min_or_max, ExprId coefficient, const Range& range);

}  // namespace ricci
