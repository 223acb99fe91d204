#pragma once

#include "plan/draft.hpp"

namespace ricci {

/// Builds and plans statements that the planner writes for itself, over scratch arrays. They never fail: a bad read
/// gives 0, and a bad write is skipped.
class Helpers {
 public:
  explicit Helpers(Draft& draft) : exprs(draft.program.exprs), draft_(draft) {}

  ArrayId array(BufferId buffer);
  ArrayId array(DType type, std::int64_t length) { return array(draft_.add_scratch(type, {length})); }
  Loop loop(std::int64_t count);
  ExprId load(ArrayId array, std::vector<ExprId> subscripts);

  [[nodiscard]] Statement statement(ArrayId array, std::vector<ExprId> subscripts, ExprId value,
                                    std::vector<Loop> loops) const;
  /// Its iterations must be independent.
  void run(const Statement& statement, std::string_view purpose);
  /// It must have one loop, and read its target one step back.
  void run_recurrence(const Statement& statement, std::string_view purpose);

  /// How many iterations of these loops, which must be fixed, come before the current one.
  ExprId iteration_number(const std::vector<Loop>& loops);
  /// `id` as it is in the iteration with that number.
  ExprId in_iteration(ExprId id, const std::vector<Loop>& loops, ExprId number);

  Exprs& exprs;

 private:
  Draft& draft_;
};

}  // namespace ricci
