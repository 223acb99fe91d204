#pragma once

#include "check/boxes.hpp"
#include "ir/tree.hpp"

namespace ricci {

/// How far some items make an array anew, on every path. A read is *open* unless a write of its very element, or of
/// all that it can read, plainly comes first.
struct FirstWrites {
  static constexpr std::size_t most_holes = 16;

  std::vector<Cuboid> holes;  ///< what they may leave as it was; all of the array, if that is in too many parts
  std::optional<Span> open_read;
  std::optional<Span> early_read;  ///< an open one that may come before the write that keeps it out of a hole

  /// Whether they never see what the array held before them.
  [[nodiscard]] bool ignores_old_values() const { return !early_read && (holes.empty() || !open_read); }
};

/// Each index that is bound around the items has one value.
[[nodiscard]] FirstWrites first_writes(const Program& program, Sizes& sizes, std::span<const Item> items,
                                       ArrayId array);

}  // namespace ricci
