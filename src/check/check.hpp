#pragma once

#include <string_view>
#include <vector>

#include "ir/program.hpp"
#include "syntax/syntax.hpp"

namespace ricci {

/// Decides names, types, ranges and loop orders, or refuses the program. Knows nothing of sizes, strides or devices.
/// `cpp` is the C++ source whose functions the program may call. Recurses as deep as the expressions nest.
[[nodiscard]] Program check(const syntax::Syntax& syntax, std::vector<ArgumentType> arguments, std::string_view cpp);

}  // namespace ricci
