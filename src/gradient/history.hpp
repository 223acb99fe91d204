#pragma once

#include "ir/program_builder.hpp"
#include "ir/uses.hpp"

namespace ricci {

/// The positions `[first, end)` of the statements in that one's block, or of that one alone.
[[nodiscard]] std::pair<std::size_t, std::size_t> unit_of(const std::vector<Statement>& statements,
                                                          std::size_t position);

/// The forward program, run again, with copies of whatever it overwrites. Copies that nothing reads are pruned later.
///
/// A *recalled* load names the forward program's array and all its subscripts, so that the chain rule can follow it.
/// Its version says where the value is really kept.
class History {
 public:
  /// `saved` has the arguments that hold the final values of some arrays.
  History(ProgramBuilder& builder, std::vector<Statement> forward, std::map<ArrayId, ArrayId> saved);

  [[nodiscard]] const std::vector<Statement>& forward() const { return forward_; }

  /// A load of the statement at `position`, with these subscripts, of its array as it was before that statement, or
  /// with `after`, after it. `uses` are the places where the statement has it.
  ExprId recall(std::size_t position, bool after, const std::vector<Use>& uses, std::vector<ExprId> subscripts);
  /// Whether the array has any values before the statement at `position` first runs, or from an earlier step.
  [[nodiscard]] bool has_values(ArrayId array, std::size_t position) const;
  /// An element as the last statement to write its array leaves it.
  ExprId recall_final(ArrayId array, std::vector<ExprId> subscripts);
  /// A load of the same value that `is_old` tells apart.
  ExprId as_old(ExprId recalled);
  [[nodiscard]] bool is_old(const Load& load) const;

  /// The real load for a recalled one, and any other load itself.
  ExprId resolve(ExprId load);
  /// With the copies in their places. Their loads are recalled or real ones.
  [[nodiscard]] std::vector<Statement> statements();

 private:
  struct Source {
    ArrayId array;
    std::vector<bool> has_axis;  ///< for a checkpoint: which operands it needs, of which the last is the step
    bool is_old = false;
    bool operator==(const Source&) const = default;
  };

  [[nodiscard]] std::optional<std::size_t> next_write(ArrayId array, std::size_t from) const;
  ArrayId array_at(ArrayId array, std::size_t position);
  bool stays_until_end(std::size_t position, bool after, const std::vector<Use>& uses);
  Source checkpoint(std::size_t position, bool after, const Expr& load);
  ExprId load_from(Source source, ArrayId array, std::vector<ExprId> operands);
  Statement on_own_arrays(Statement statement, std::size_t position);

  ProgramBuilder& builder_;
  Program& program_;
  std::vector<Statement> forward_;
  std::map<ArrayId, ArrayId> saved_;
  std::map<ArrayId, ArrayId> working_;  ///< for each array that is written, the one that is written instead
  std::map<std::pair<std::size_t, ArrayId>, ArrayId> snapshots_;
  std::map<std::tuple<std::size_t, ArrayId, std::vector<std::optional<ExprId>>>, ArrayId> checkpoints_;
  std::vector<std::vector<Statement>> before_;
  std::vector<std::vector<Statement>> after_;
  std::size_t first_version_;
  std::vector<Source> sources_;
};

}  // namespace ricci
