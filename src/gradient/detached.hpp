#pragma once

#include "ir/program.hpp"

// `detach(v)` matters only to derivatives. It is dropped as soon as none is left to take, so no later pass sees it.

namespace ricci {

[[nodiscard]] bool has_detach(const Program& program);

/// With `v` in place of each `detach(v)`.
[[nodiscard]] Program drop_detach(Program program);

}  // namespace ricci
