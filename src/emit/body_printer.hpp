#pragma once

#include <string>

#include "plan/routine.hpp"

namespace ricci {

/// The struct `Body`, which is all that a skeleton knows of a routine: its arguments, constants and functions.
[[nodiscard]] std::string print_body(const Routine& routine);

}  // namespace ricci
