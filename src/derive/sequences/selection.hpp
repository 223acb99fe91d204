#pragma once

#include "derive/sequences/line.hpp"

// Long rows of which little is read, in terms of ordinary statements and shorter sequences.

namespace ricci::sequences {

/// The places of the items at these positions, one for each row, by a radix selection: a histogram of each digit among
/// the items that agree with the digits so far.
[[nodiscard]] std::vector<ExprId> select_places(Ahead& ahead, const Line& line, const std::vector<ExprId>& positions);

/// A shorter line with all the items that are read. Those that are equal keep their order.
struct Candidates {
  Line line;
  Scratch places;  ///< where each has come from
};

/// The best of each part of a row, if the rows are too few to keep a device busy.
[[nodiscard]] std::optional<Candidates> best_of_parts(Ahead& ahead, const Line& line, const Demand& demand);
/// The items up to the last that is kept, which a selection finds. `length` is that of the sequence.
[[nodiscard]] Candidates up_to_threshold(Ahead& ahead, const Line& line, const Demand& demand, ExprId length);

}  // namespace ricci::sequences
