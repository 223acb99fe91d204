#pragma once

#include "ir/sizes.hpp"

namespace ricci {

/// Some elements of an array: an interval along each axis.
using Cuboid = std::vector<Interval>;

[[nodiscard]] Cuboid whole_box(const std::vector<std::int64_t>& shape);

/// The elements at these subscripts, over all values of their indices, if they are a box with no gaps.
[[nodiscard]] std::optional<Cuboid> box_written(const Program& program, Sizes& sizes,
                                                const std::vector<ExprId>& subscripts, const std::vector<Loop>& loops);
/// The parts of `region` that none of `boxes` holds, or the first `most` of them.
[[nodiscard]] std::vector<Cuboid> holes_in(const Cuboid& region, const std::vector<Cuboid>& boxes, std::size_t most);

}  // namespace ricci
