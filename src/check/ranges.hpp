#pragma once

#include <map>

#include "check/subscripts.hpp"

namespace ricci {

/// How far the statements so far have got with an array.
enum class Progress : std::uint8_t {
  unwritten,
  borders,  ///< written only where some subscript is fixed, as in `y[b,0]`
  bulk,     ///< written along every axis, but perhaps not all of it
  exists,   ///< passed in, or whole: its shape can grow no more
};

/// What an index's range was before it was narrowed.
struct FullRange {
  Range range{};
  /// Its stop, narrowed by other arrays, if every array that gave it is also read at a shift.
  std::optional<ExprId> cut_stop;
  bool borrowed = false;  ///< from the shape of the new target, for want of anything else
  bool shifted = false;   ///< given by a subscript such as `x[t+1]`, and so perhaps shorter than the user thinks
};

/// Sets the range of each of the statement's indices, but for those of reductions whose bounds the host cannot know,
/// and records that extents must agree.
[[nodiscard]] std::map<IndexId, FullRange> infer_ranges(const Resolved& resolved, const ResolvedStatement& statement,
                                                        const std::vector<Access>& accesses,
                                                        const Table<ArrayId, Progress>& progress, ExprBuilder& builder,
                                                        Program& program);

/// An extent as a hint should spell it.
[[nodiscard]] std::string extent_text(const ArrayInfo& array, std::size_t axis);

}  // namespace ricci
