#pragma once

#include "ir/program.hpp"

namespace ricci {

/// Holds each new half array that later statements compute with in float32, so that naming a value does not round it.
/// Comparisons, and all else with an exact result, still read it rounded. One that is returned gets a rounded copy.
[[nodiscard]] Program hold_wider(Program program);

/// Whether the array's values are only ever wanted as halves: it has such a type or is held wider, or else it is no
/// output and all that it goes into ends so. A matrix product for it may round a computed factor to bfloat16, if the
/// other has that type.
[[nodiscard]] bool ends_in_half(const Program& program, ArrayId array);

}  // namespace ricci
