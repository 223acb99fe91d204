#pragma once

#include <span>

#include "ricci/ricci.h"
#include "syntax/syntax.hpp"

namespace ricci {

/// Refuses functions that the checker could not replay.
[[nodiscard]] std::vector<syntax::Traced> to_traced(std::span<const ricci_function> functions);

}  // namespace ricci
