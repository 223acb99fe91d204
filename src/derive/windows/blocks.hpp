#pragma once

#include "derive/windows/sweeps.hpp"

// Windows of one width, by van Herk (1992) and Gil and Werman (1993). The line is cut into blocks as long as a window,
// so each window is a suffix of one block and a prefix of the next.

namespace ricci::windows {

/// The windows that start in some blocks. Whole blocks and the last one are apart, so that no sweep tests a bound.
struct BlockRange {
  std::vector<IndexId> loops;  ///< of the blocks unless it is the last, of the steps in one, and of a dilation's phases
  std::size_t along;           ///< the position of the steps' loop
  ExprId block;
  ExprId start;  ///< of a window
};

[[nodiscard]] std::vector<BlockRange> block_ranges(ProgramBuilder& builder, const Slide& slide);

/// The line's items must be ready where the statements stand.
class BlockedLine {
 public:
  /// Writes the suffixes.
  BlockedLine(SweepWriter& sweeps, SummaryLine line, const Slide& slide);

  /// Writes the prefixes. Returns the windows' summaries, in terms of the range's loops and the line's other axes.
  [[nodiscard]] WindowSummary windows(SweepWriter& sweeps, const BlockRange& range) const;

 private:
  /// The line in blocks, with the item at `position` for each value of the loops.
  [[nodiscard]] SummaryLine cut(SweepWriter& sweeps, const BlockRange& range, ExprId position) const;

  SummaryLine line_;
  Slide slide_;
  BlockRange all_;
  WindowSummary suffixes_;
};

/// A line with an element of a new array for each value that varies, for each start of a window. Writes nothing.
[[nodiscard]] SummaryLine table_for(SweepWriter& sweeps, const SummaryLine& line, const Slide& slide);
/// Writes the summaries of the windows there.
void fill_table(SweepWriter& sweeps, const SummaryLine& table, const SummaryLine& line, const Slide& slide);

}  // namespace ricci::windows
