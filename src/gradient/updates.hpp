#pragma once

#include "classify/update.hpp"
#include "gradient/flows.hpp"

namespace ricci {

/// The update as it is undone, which is only as one of these kinds: `adds`, even if its iterations do not meet;
/// `independent`; `overwrites`; `competes`; `recurs`, where each iteration writes an element of its own, and reads
/// others at affine subscripts; and `in_order`.
[[nodiscard]] Update update_to_undo(GradientBuilder& builder, const Statement& statement);

/// Whether it replaces or adds to each element of its array.
[[nodiscard]] bool is_whole_update(GradientBuilder& builder, const Statement& statement);

/// Whether the statement writes this element; with `before`, in an iteration that comes before the current one.
/// None unless that follows from the element's subscripts and formulas alone.
[[nodiscard]] std::optional<ExprId> is_written_by(GradientBuilder& builder, const Statement& statement,
                                                  const std::vector<ExprId>& element, bool before);

/// The same statement, but neither `in_order` nor a recurrence that data filters. Its outer loops become a block where
/// that is needed, and it is refused if it is in one already.
[[nodiscard]] Statement with_simple_update(GradientBuilder& builder, const Statement& written);

}  // namespace ricci
