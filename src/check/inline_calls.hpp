#pragma once

#include "ir/program.hpp"

namespace ricci {

/// A call of a function that has a body. Until it is inlined, it is a `Foreign` that is named as its result is.
struct BodyCall {
  IndexId block{};  ///< the index of the block that holds its body, after a statement for each parameter
  ArrayId result{};
};

/// Turns each statement that makes such a call into its loops, with the body where the call is evaluated.
void inline_calls(Program& program, const std::vector<BodyCall>& calls);

}  // namespace ricci
