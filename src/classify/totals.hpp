#pragma once

#include "classify/recurrence.hpp"

namespace ricci {

/// Sets apart the held values that only fold what the rest of the state gives, such as the largest drawdown beside the
/// running peak. The rest may then have an algebra, and each stretch of a scan can have totals of its own.
/// With `regroups`, float sums count too. None if there is no such value, or no other.
[[nodiscard]] std::optional<Recurrence> with_totals_apart(Program& program, Recurrence recurrence, bool regroups);

}  // namespace ricci
