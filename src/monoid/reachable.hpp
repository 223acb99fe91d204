#pragma once

#include "classify/recurrence.hpp"

namespace ricci {

/// For each held value, those that it can have after a step, in order. None if all together may make more than `most`
/// states. It is a guess in two ways: the start is taken to be 0 or a literal that the program gives it, and a value
/// that data decide is taken to be within the axis that it is a subscript of.
[[nodiscard]] std::optional<std::vector<std::vector<Scalar>>> reachable_values(const Program& program, Sizes& sizes,
                                                                               const Recurrence& recurrence,
                                                                               std::int64_t most);

}  // namespace ricci
