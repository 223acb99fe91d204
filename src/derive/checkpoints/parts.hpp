#pragma once

#include "derive/checkpoints/sweeps.hpp"

namespace ricci {

/// Writes items in terms of the sweeps' time, and notes their tables. What gives none has noted nothing.
class PartMaker {
 public:
  PartMaker(ProgramBuilder& builder, const Items& items, Sweeps& sweeps, const SweepOptions& options);

  /// For a statement that runs before the sweeps, as the item at `position`. If it is a large map, parts compute its
  /// values where they read them.
  void offer_definition(const Statement& statement, std::size_t position);

  /// A block or a recurrence, whose steps are those of this loop.
  std::optional<SweepPart> steps_of(const Item& item, Loop loop);
  /// A statement whose elements each read the tables at one step.
  std::optional<SweepPart> map_of(const Statement& written, bool is_reverse);

  struct Sums {
    std::vector<SweepPart> parts;
    std::vector<Statement> starts;
    std::optional<Statement> rest;  ///< after the sweeps
  };
  /// A statement that sums the tables over the steps, or over rows.
  std::optional<Sums> sums_of(const Statement& written);

 private:
  /// Those of the steps that a table can be read from.
  struct Lags {
    std::int64_t least = 0;
    std::int64_t most = 0;
  };

  [[nodiscard]] bool is_tabulated(const Statement& definition) const;
  ExprId from_table(ExprId id);
  [[nodiscard]] std::vector<const Expr*> table_loads(const Statement& statement) const;
  [[nodiscard]] bool is_plain(const Statement& statement) const;
  [[nodiscard]] bool is_near_tables(const Statement& statement) const;

  /// The index that runs along the steps of the tables that it reads, and its value in terms of the time.
  std::optional<std::pair<IndexId, ExprId>> time_in(const Statement& statement);
  ExprId moving(std::int64_t first, std::int64_t pace);
  Statement at_step(Statement statement, IndexId index, ExprId value);
  bool add_tables(const std::vector<Statement>& statements, Lags lags);
  bool split_sum(const Statement& reader, ExprId sum, Sums& made, std::map<ExprId, ExprId>& totals);

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Items& items_;
  Sweeps& sweeps_;
  const SweepOptions& options_;
  std::map<ArrayId, int> writers_;
  std::map<ArrayId, Statement> definitions_;
  std::map<std::pair<ArrayId, std::size_t>, ArrayId> own_tables_;  ///< of those, along an axis
  std::map<ArrayId, Lags> lags_;
};

}  // namespace ricci
