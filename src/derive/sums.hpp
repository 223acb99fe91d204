#pragma once

#include "derive/sized_program.hpp"

namespace ricci {

/// Whether a loop is not on its left, as in `y[t] += x[t+k]`.
[[nodiscard]] bool may_be_sum(const Program& program, const Statement& statement);

/// With each update that is a sum spelled as one, unless it `may_need_filter`. None if it has no such statement.
[[nodiscard]] std::optional<Program> with_sums(const SizedProgram& given);

}  // namespace ricci
