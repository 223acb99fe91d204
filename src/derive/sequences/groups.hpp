#pragma once

#include "derive/sequences/answers.hpp"

// Sequences that each have a part of one line. Two stable sorts of that line, by item and then by key, order them all.

namespace ricci::sequences {

/// A row has the items whose key equals its query.
struct KeyTest {
  ExprId key;  ///< of the line's index
  ExprId query;
};

/// Takes a test such as `key[j] == g` out of the filter, if many rows then have one line.
[[nodiscard]] std::optional<KeyTest> take_key(ProgramBuilder& builder, const Tuning& tuning, Line& line);

[[nodiscard]] Answers answer_by_key(Ahead& ahead, const Question& question, const KeyTest& group);

/// For stretches that cannot be answered for each point of their readers. The key is where an item's stretch begins. A
/// stretch that overlaps another is left to one thread.
[[nodiscard]] Answers answer_by_segment(Ahead& ahead, const Question& question);

}  // namespace ricci::sequences
