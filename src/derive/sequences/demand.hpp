#pragma once

#include "ir/program_builder.hpp"
#include "ir/sequences.hpp"
#include "tuning/tuning.hpp"

// What a statement wants of a sequence, and so which skeleton serves it. The pass and the planner both ask this.

namespace ricci::sequences {

/// Whether two reads, or two searches, have the same items and range.
[[nodiscard]] bool are_alike(ProgramBuilder& builder, ExprId one, ExprId other);
/// The same for the filters and ranges alone, of any reductions with one index.
[[nodiscard]] bool pass_alike(ProgramBuilder& builder, ExprId one, ExprId other);
[[nodiscard]] bool is_count(const Program& program, const Expr& expr);

/// The reads of one sequence, and the counts of its items.
struct Readers {
  std::vector<ExprId> reads;
  std::vector<ExprId> lengths;

  [[nodiscard]] bool has_length(const Program& program, ExprId root) const;
  /// How far a position is from the last, if it is written as the length less something.
  [[nodiscard]] std::optional<ExprId> distance_from_end(Exprs& exprs, ExprId position) const;
};

enum class Method : std::uint8_t { filter, top_k, network, radix };

struct Demand {
  Method method = Method::radix;
  Interval positions;  ///< that are read, from the start, or back from the last
  bool from_end = false;
  bool has_origins = false;

  [[nodiscard]] std::int64_t kept() const { return positions.high + 1; }
  /// Its skeleton hands each item on by itself, rather than holding a row.
  [[nodiscard]] bool streams() const { return method == Method::filter || method == Method::radix; }
};

/// There are `rows` sequences of at most `count` items, which is positive.
[[nodiscard]] Demand demand_of(ProgramBuilder& builder, const Tuning& tuning, const Readers& readers,
                               std::int64_t count, std::int64_t rows);

/// A statement that needs one item in each iteration, and each item in at most one.
struct Stream {
  ExprId position{};
  std::optional<IndexId> mover{};  ///< the loop that moves it, by one or minus one with each step
  bool falls = false;
  Statement present{};  ///< the statement, where the position has an item
};

/// `readers` are the statement's own, with at least one read, and `others` its loops that are no rows.
[[nodiscard]] std::optional<Stream> as_stream(ProgramBuilder& builder, const Statement& statement,
                                              const Readers& readers, const std::vector<IndexId>& others);

/// A search's condition, as a comparison of an item, which does not depend on some index, with a query, which does.
struct Comparison {
  ExprId item{};
  ExprId query{};
  IndexId mover{};
  bool item_is_left = true;
  bool is_strict = true;
  bool is_negated = false;
};

/// None unless there are enough queries, along one of the loops, to take them together.
[[nodiscard]] std::optional<Comparison> as_comparison(ProgramBuilder& builder, const Tuning& tuning, const Expr& search,
                                                      const std::vector<IndexId>& loops);

}  // namespace ricci::sequences
