#pragma once

#include "ir/program_builder.hpp"

// A reduction that is computed ahead cannot fail. Its reader keeps a *probe*: the reduction's first bad item, which it
// evaluates only for the fault.

namespace ricci {

/// A range that nothing would have evaluated, or one from bad data, may be endless. If its index runs along an array,
/// it is cut after the first item that must be out of bounds. None if some range has no such array.
[[nodiscard]] std::optional<ExprId> with_finite_ranges(ProgramBuilder& builder, ExprId root);

[[nodiscard]] inline ExprId no_bad_item(Exprs& exprs, bool rises) {
  return exprs.literal(rises ? highest(DType::int64) : lowest(DType::int64), DType::int64);
}

/// The value of a fold's first index at which it first fails, or else `no_bad_item`. None if it cannot fail.
[[nodiscard]] std::optional<ExprId> first_bad_item(ProgramBuilder& builder, const Expr& reduction);

/// The probe: it evaluates the fold's first bounds, and that one item if there is one.
[[nodiscard]] ExprId at_item(ProgramBuilder& builder, const Expr& reduction, ExprId item);

}  // namespace ricci
