#pragma once

#include "ir/sizes.hpp"

// The values that an integer expression takes over its indices' ranges, in a time that does not follow their lengths.

namespace ricci {

/// Holds all of them. None unless the prover can bound them by 2^56.
[[nodiscard]] std::optional<Interval> bounds_of(const Program& program, Sizes& sizes, ExprId id);

/// No count of the range is greater.
[[nodiscard]] std::optional<std::int64_t> most_count(const Program& program, Sizes& sizes, const Range& range);

/// The greatest value of a formula, where the prover can lead to a point that has it. Leaves the indices, which are in
/// order of their nesting, set to that point.
[[nodiscard]] std::optional<std::int64_t> greatest(const Program& program, Sizes& sizes, ExprId formula,
                                                   const std::vector<IndexId>& indices);

/// The first of `[low, high]` that passes a test which later ones pass too, or else `high`.
[[nodiscard]] std::int64_t first_passing(std::int64_t low, std::int64_t high,
                                         const std::function<bool(std::int64_t)>& passes);

}  // namespace ricci
