#pragma once

#include "ir/program_builder.hpp"

namespace ricci::windows {

/// The same reduction over fixed ranges, if each of its others has a fixed width but for where it is clipped:
/// `k in range(max(0, t-w+1), t+1)` becomes `range(w)`, with `t-w+1+k` for `k`, and a filter. None if a range is of
/// another kind, or far wider than what the clipping leaves of it.
[[nodiscard]] std::optional<ExprId> with_fixed_widths(ProgramBuilder& builder, ExprId reduction);

/// A reduction over just what a filter such as `t - w < k <= t` leaves of its fixed range. That must not be able to
/// fail.
[[nodiscard]] std::optional<ExprId> over_its_band(ProgramBuilder& builder, ExprId reduction);
/// Both of those, if the band is narrow.
[[nodiscard]] std::optional<ExprId> within_its_band(ProgramBuilder& builder, ExprId reduction);

/// The expression for an affine form, whose sizes are arguments of a kernel.
[[nodiscard]] ExprId expression_of(Exprs& exprs, const Affine& form);
/// The form of an expression whose terms are so small that sums of a few cannot wrap.
[[nodiscard]] std::optional<Affine> small_affine(Sizes& sizes, ExprId id);

}  // namespace ricci::windows
