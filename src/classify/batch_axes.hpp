#pragma once

#include <vector>

#include "ir/program.hpp"

namespace ricci {

/// Axes along which a program is a batch of independent calls, if they are equally long: a call on the same slice of
/// each gives that slice of every result. No array has two of them, and every result has one.
using BatchAxes = std::vector<Extent>;

/// Each such group, with the axes of the program's arguments and results.
[[nodiscard]] std::vector<BatchAxes> batch_axes(const Program& program);

}  // namespace ricci
