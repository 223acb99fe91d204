#pragma once

#include "derive/sized_program.hpp"

namespace ricci {

/// A program in *slabs*: loops along one axis of its tables, which are then never whole.
struct InSlabs {
  Program program;
  std::size_t passes = 0;  ///< each of which computes the tables again
};

struct SlabBytes {
  double whole = 0;  ///< that the tables take if they are not cut
  double least = 0;  ///< of that, for one slab
};

/// Ways to cut a program's largest tables into slabs, for one call's sizes: one for each axis that allows it. Sums and
/// maxima along the axis are carried from slab to slab, and what needs one of those waits for another pass. All passes
/// have the same slabs, so that a BLAS gives a table the same bits in each.
[[nodiscard]] std::vector<InSlabs> in_slabs(const SizedProgram& given, SlabBytes bytes);

}  // namespace ricci
