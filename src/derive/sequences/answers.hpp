#pragma once

#include "derive/sequences/line.hpp"

namespace ricci::sequences {

/// What stands for each read and each length.
using Answers = std::map<ExprId, ExprId>;

/// The readers of a line, whose own items cannot fail, in a statement.
struct Question {
  const Readers& readers;
  Laid laid;
  /// Just before the statement, if each read of a stretch can be found there.
  Ahead* here = nullptr;
  /// Whether a value may be computed where the line is.
  std::function<bool(ExprId)> is_ready;
};

/// The same readers, of the line.
[[nodiscard]] Readers on_line(ProgramBuilder& builder, const Question& question, bool are_shared, Answers& answers);

/// Whether its rows are too long for the chip, and so need scratch of their own.
[[nodiscard]] bool takes_passes(Ahead& ahead, const Question& question);

/// Whether a selection, or a wavelet matrix, will find each position by itself, so that each costs passes of its own.
[[nodiscard]] bool is_answered_singly(Ahead& ahead, const Question& question);

/// By a wavelet matrix, a selection, or a shorter line. None if the line is better left whole to a skeleton.
[[nodiscard]] std::optional<Answers> answer_otherwise(Ahead& ahead, const Question& question);

/// By arrays that statements of their own fill, in the form that a skeleton takes. None if those would be too large.
[[nodiscard]] std::optional<Answers> answer_from_tables(Ahead& ahead, const Question& question);

}  // namespace ricci::sequences
