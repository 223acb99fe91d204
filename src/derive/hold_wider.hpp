#pragma once

#include "ir/program.hpp"

namespace ricci {

/// Holds each new half array that later statements compute with in float32, so that naming a value does not round it.
/// Comparisons, and all else with an exact result, still read it rounded. One that is returned gets a rounded copy.
[[nodiscard]] Program hold_wider(Program program);

}  // namespace ricci
