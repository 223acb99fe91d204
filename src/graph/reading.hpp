#pragma once

#include "derive/sequences/demand.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Statements that read one shared sequence, and that one skeleton can take: see derive/sequences/share_sequences.hpp.
struct Reading {
  std::span<const Statement> statements;
  ExprId pattern{};  ///< the first read
  std::vector<IndexId> rows{};
  std::int64_t count = 0;  ///< of the items of a row, with those that fail the filter
  sequences::Demand demand{};

  /// The statement's loops that are no rows.
  [[nodiscard]] std::vector<IndexId> others(const Statement& statement) const;
};

/// Its shared reads, or its shared search, and its shared counts.
[[nodiscard]] sequences::Readers shared_in(const Program& program, std::span<const Statement> statements);
[[nodiscard]] bool has_shared(const Program& program, std::span<const Statement> statements);

/// The statement's loops for each point of which it has a sequence.
[[nodiscard]] std::vector<IndexId> rows_in(const Program& program, const Statement& statement);

[[nodiscard]] std::optional<Reading> reading_of(PlanBuilder& builder, std::span<const Statement> statements);

}  // namespace ricci
