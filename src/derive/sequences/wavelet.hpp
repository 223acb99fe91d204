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

  /// Has `here` find that item, or with `is_origin` its place in the line, for each point of the axes.
  [[nodiscard]] ExprId read(Ahead& here, const Stretch& stretch, ExprId position, bool is_origin,
                            const std::vector<IndexId>& axes) const;

 private:
  /// Those of one level of one tile, by their number.
  using Words = std::function<ExprId(ExprId)>;
  /// The stretch of one tile that holds the wanted item, at one level.
  struct Descent {
    ExprId tile;
    ExprId begin;
    ExprId end;
    ExprId wanted;  ///< among those items
    ExprId rank;    ///< its bits so far
  };

  Scratch ranks_of(const Line& line, bool keeps_items);
  void add_level(const Scratch& ranks, int level);
  Scratch partitioned(const Scratch& ranks, int level);
  /// Appends a step down from a level, of a descent whose parts are scalars.
  void descend(Ahead& here, const Descent& descent, const Words& words, Items& made) const;

  [[nodiscard]] ExprId number(std::int64_t value) const { return exprs_.literal(value, DType::uint32); }
  [[nodiscard]] ExprId bit_of(ExprId rank, int level) const;
  [[nodiscard]] ExprId ones_before(const Words& words, ExprId place) const;
  /// Where a place goes at the next level: among the ones if `mask` has every bit set, and among the zeros if it is 0.
  [[nodiscard]] ExprId next_place(const Words& words, ExprId place, ExprId ones, ExprId mask) const;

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
  int levels_;
  /// For each level, from the highest bit down, that bit of 32 ranks, and above them the count of the ones before.
  Scratch words_;
};

}  // namespace ricci::sequences
