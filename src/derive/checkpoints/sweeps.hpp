#pragma once

#include "ir/program_builder.hpp"
#include "ir/tree.hpp"
#include "tuning/tuning.hpp"

// A gradient takes a recurrence's steps twice: forwards for their history, and then in reverse. Whatever reads those at
// one step can take the same steps, so that neither history need be stored.

namespace ricci {

/// An array with elements for each step: step `t` writes those at `first + pace * t` along `axis`.
struct StepTable {
  std::size_t axis = 0;
  std::int64_t first = 0;
  std::int64_t pace = 1;
};

/// Statements in terms of the sweeps' time, which is none of their loops.
struct SweepPart {
  std::vector<Statement> statements;
  bool is_serial = false;  ///< it reads what its other steps write
};

/// A program's items, as two sweeps and what runs before and after them.
struct Sweeps {
  IndexId time{};  ///< counts the forward steps from 0
  Items before;
  std::vector<SweepPart> forward;  ///< only the reverse sweep reads what it writes
  std::vector<SweepPart> reverse;
  /// Each sums, for one step, a table of the reverse sweep's that nothing else reads. Its first axis counts those
  /// steps.
  std::vector<Statement> row_sums;
  Items after;
  std::map<ArrayId, StepTable> tables;
  std::set<ArrayId> kept;  ///< of the reverse sweep's targets: the results, and those that are read after it

  /// How many forward steps ago the element that a load of a table reads was written, if that is fixed.
  [[nodiscard]] std::optional<std::int64_t> lag_of(Sizes& sizes, const Expr& load) const;
};

struct SweepOptions {
  std::function<bool(const Statement&)> can_fail;
  std::function<ArrayId(const std::string&, DType, const std::vector<std::int64_t>&)> add_array;
  bool retraces = true;      ///< or else the forward steps stay where they are
  std::set<IndexId> rows{};  ///< that no statement of a sweep may reduce over
  bool sums_rows = false;    ///< so a sum over those at each step is split; or else it runs after the sweeps
  bool tabulates = false;    ///< costly maps take the forward steps too; or else they are computed where they are read
};

/// The last item that takes enough steps in reverse, and its loop.
[[nodiscard]] std::optional<std::pair<const Item*, Loop>> last_reversal(ProgramBuilder& builder, const Items& items,
                                                                        const Tuning& tuning);

/// None unless there is such an item, and it can be part of a sweep.
[[nodiscard]] std::optional<Sweeps> find_sweeps(ProgramBuilder& builder, const Items& items, const Tuning& tuning,
                                                const SweepOptions& options);

[[nodiscard]] std::vector<Statement> statements_of(std::span<const SweepPart> parts);

/// Drops the statements of a step that none of these arrays needs, and adds those that the rest read.
void keep_needed(const Program& program, std::vector<Statement>& step, std::set<ArrayId>& needed);

/// What a load reads, given a statement that fills its array.
[[nodiscard]] ExprId value_given(ProgramBuilder& builder, const Statement& definition, const Expr& load);

}  // namespace ricci
