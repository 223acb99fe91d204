#pragma once

#include "ir/program.hpp"

// A program with lengths from data runs in one of two ways. If later statements only map over such arrays, it runs once
// with room for every item, and its results are trimmed. Otherwise each length is counted by a program of its own,
// and is then a size like any other.

namespace ricci {

/// Its results are followed by its lengths.
struct Roomy {
  Program program;
  /// For each of the results, which length it is to be trimmed to.
  std::vector<std::optional<std::size_t>> lengths;
};

[[nodiscard]] std::optional<Roomy> with_room(Program program);

/// With the first of its lengths. Unless these are all, it ends with the count of the next, which is its result.
[[nodiscard]] Program with_lengths(Program program, std::span<const std::int64_t> known);

}  // namespace ricci
