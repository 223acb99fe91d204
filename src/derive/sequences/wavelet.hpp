#pragma once

#include "derive/sequences/line.hpp"

namespace ricci::sequences {

/// The item at any position of any stretch of a line, in a step for each bit of a rank. It is a wavelet matrix of the
/// items' ranks, after Claude and Navarro, "The Wavelet Matrix" (2012). Where stretches are short, the line is cut into
/// tiles that overlap, so that the ranks are too.
class Wavelet {
 public:
  /// Writes the statements that build it.
  Wavelet(Ahead& ahead, const Line& line, std::int64_t widest, bool keeps_items);

  /// That item, or with `is_origin` its place in the line.
  [[nodiscard]] ExprId read(const Stretch& stretch, ExprId position, bool is_origin) const;

 private:
  /// One bit of each rank, in words of 32 with the count of the ones before them above.
  struct Level {
    Scratch words;
    std::optional<std::int64_t> zeros;  ///< in a tile, if the ranks are all different
  };

  Scratch ranks_of(const Line& line, bool keeps_items);
  Level level_of(const Scratch& ranks, int bit);
  Scratch partitioned(const Scratch& ranks, const Level& level, int bit);

  [[nodiscard]] ExprId number(std::int64_t value) const { return exprs_.literal(value, DType::uint32); }
  [[nodiscard]] ExprId bit_of(ExprId rank, int bit) const;
  [[nodiscard]] ExprId ones_before(const Level& level, ExprId tile, ExprId place) const;
  /// Where a place goes at the next level: among the ones if `mask` has every bit set, and among the zeros if it is 0.
  [[nodiscard]] ExprId next_place(const Level& level, ExprId tile, ExprId place, ExprId mask) const;

  Ahead& ahead_;
  Exprs& exprs_;
  std::vector<IndexId> rows_;
  bool is_filtered_;
  std::int64_t size_;    ///< of a tile
  std::int64_t stride_;  ///< from one to the next
  std::int64_t tiles_;
  IndexId tile_;
  IndexId place_;  ///< in it
  Scratch order_;
  Scratch sorted_;
  std::vector<Level> levels_;  ///< from the highest bit down
};

}  // namespace ricci::sequences
