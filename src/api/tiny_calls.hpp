#pragma once

#include "plan/plan.hpp"

// A first call that is tiny is interpreted while its kernels compile, if no one can tell.

namespace ricci {

/// Whether the interpreter is sure to take far less time than a compile.
[[nodiscard]] bool is_tiny(const Request& request);

/// Whether the interpreter gives what this plan for a CPU does, bit for bit, but for the sign and payload of a NaN.
[[nodiscard]] bool interprets_to_same_bits(const Request& request, const Plan& plan);

}  // namespace ricci
