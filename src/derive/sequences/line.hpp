#pragma once

#include "derive/sequences/ahead.hpp"

namespace ricci::sequences {

/// The items of a sequence along an index that runs from 0, by 1, up to a fixed count.
struct Line {
  IndexId index{};
  std::int64_t count = 0;
  ExprId item{};
  ExprId filter{};
  Span span{};
  std::vector<IndexId> rows{};  ///< once it has a place

  /// By `sort`, `argsort` or `filter`.
  [[nodiscard]] ExprId read(Program& program, Reducer reducer, ExprId position, bool is_shared = false) const;
  [[nodiscard]] ExprId length(Program& program, bool is_shared = false) const;
  [[nodiscard]] ExprId item_at(Program& program, ExprId place) const {
    return substitute(program, item, {{index, place}});
  }
};

/// The places `[begin, end)` of a line, which many rows share.
struct Stretch {
  ExprId begin{};
  ExprId end{};
  std::int64_t widest = 0;
};

/// A sequence as a line, or as a stretch of one. Its own index is `first + step * place`.
struct Laid {
  Line line;
  ExprId first{};
  ExprId step{};
  std::optional<Stretch> stretch{};
  bool is_exact = false;  ///< the line has the sequence's own items, and no others

  /// What a read gives, from the item or the place that was found for it.
  [[nodiscard]] ExprId result_of(Exprs& exprs, ExprId read, ExprId found) const;
};

/// None if data decide its range, and no array bounds that.
[[nodiscard]] std::optional<Laid> lay_out(ProgramBuilder& builder, const Tuning& tuning, const Expr& read,
                                          bool may_slide);

/// A value with the same order, which may have fewer bits to sort.
[[nodiscard]] ExprId before_widening(const Exprs& exprs, ExprId value);
/// A fold over the same items, which fails where they do.
[[nodiscard]] ExprId as_fold(Program& program, IndexId index, ExprId item, ExprId filter, Span span);

/// Whether every read and requirement in it is proved, for all values of its indices, with no guard from outside.
[[nodiscard]] bool cannot_fail(ProgramBuilder& builder, ExprId root);
/// The same, where `??` has already tested what it covers.
[[nodiscard]] bool cannot_fail_in_place(ProgramBuilder& builder, ExprId root);

}  // namespace ricci::sequences
