#pragma once

#include "graph/rules.hpp"

namespace ricci {

/// Every rule that recognises a pattern in a program, and gives it another algorithm.
[[nodiscard]] const Rewrites& rewrites();

}  // namespace ricci
