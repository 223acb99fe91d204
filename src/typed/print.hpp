#pragma once

#include <string>

#include "typed/node.hpp"

namespace ricci::typed {

/// The script as ricci's text. Long values that are used more than once become the parameters of functions.
/// Throws if it is too large even so.
[[nodiscard]] std::string print(const Script& script);

/// The top of an expression, for a message.
[[nodiscard]] std::string sketch(const Node& node);

}  // namespace ricci::typed
