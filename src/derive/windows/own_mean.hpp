#pragma once

#include "ir/program_builder.hpp"

namespace ricci::windows {

/// Whether `centre` is the mean of `item` over the ranges and the filter of `reduction`. It looks through arrays that
/// one statement of the builder's program fills.
[[nodiscard]] bool is_own_mean(ProgramBuilder& builder, const Expr& reduction, ExprId item, ExprId centre);

}  // namespace ricci::windows
