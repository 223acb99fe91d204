#pragma once

#include "derive/windows/sweeps.hpp"

// Ranges whose ends vary. The line is cut into short blocks, so a range is a suffix, whole blocks and a prefix. The
// whole blocks are two entries of a disjoint sparse table: at each level, the joins from each block to either end of
// its aligned run of `2 ** level` blocks.

namespace ricci::windows {

/// Writes the tables. Returns the summary of the slide's range, in terms of its ends and the line's other axes, unless
/// `is_left_over`. `block` must divide the line's length.
[[nodiscard]] WindowSummary summary_of_range(SweepWriter& sweeps, SummaryLine line, const Slide& slide,
                                             std::int64_t block);

/// Whether the range is empty, lies in one block, or leaves the line.
[[nodiscard]] ExprId is_left_over(ProgramBuilder& builder, const Slide& slide, std::int64_t block);

}  // namespace ricci::windows
