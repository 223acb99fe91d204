#pragma once

#include <string>

#include "ir/op.hpp"

// For each algebra, the text of a program that applies a stretch's summary to a state. It is in doubt wherever the
// plain loop might overflow, underflow, wrap or meet a NaN in a way that the summary does not show, and where
// the summary's terms are so much larger than their sum that it would round far more than the loop.

namespace ricci::split {

struct Joined {
  DType type;        ///< of the state
  std::size_t rows;  ///< how many axes of rows the arrays end in
};

[[nodiscard]] std::string linear_joiner(Joined joined);
[[nodiscard]] std::string associative_joiner(Joined joined, Op op);
[[nodiscard]] std::string clamped_joiner(Joined joined);

}  // namespace ricci::split
