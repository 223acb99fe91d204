#pragma once

#include <span>

#include "ir/program.hpp"

namespace ricci {

/// Whether `batch` may put a loop around a program's blocks where it need not.
enum class Nesting : std::uint8_t { free, avoided };

/// The program for a batch of *examples*. The arguments at these positions have a new first axis, on whose length the
/// caller has made sure that they agree; so have the results, and whatever else differs between examples. The rest is
/// computed once.
///
/// It writes what a person would. Each statement gets an index for the examples. But if these take different steps, or
/// carry single numbers through blocks, one loop over them stands around all, and is left for `raise`.
[[nodiscard]] Program batch(Program program, std::span<const std::size_t> arguments, Nesting nesting);

/// Its results are single numbers: the largest element of each of the program's own, which are int64.
[[nodiscard]] Program with_largest_results(Program program);

}  // namespace ricci
