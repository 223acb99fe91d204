#pragma once

#include "classify/recurrence.hpp"
#include "plan/builder.hpp"

// For the recurrences that the planner writes for itself.

namespace ricci {

/// Scratch memory with some axes for each of a recurrence's rows, which must be dense.
class RowArray {
 public:
  /// With `rows_last`, neighbouring rows are neighbours in memory.
  RowArray(PlanBuilder& builder, const std::vector<IndexId>& rows, DType type, std::vector<std::int64_t> shape,
           bool rows_last = false);

  [[nodiscard]] ExprId load(std::vector<ExprId> subscripts) const;
  [[nodiscard]] Recurrence::Store store(std::vector<ExprId> subscripts, bool once) const;

 private:
  ProgramBuilder* terms_;
  std::vector<ExprId> row_;
  bool rows_last_;
  ArrayId array_{};
};

/// A load that stands for a new held value of each of these rows.
[[nodiscard]] ExprId new_held(PlanBuilder& builder, DType type, const std::vector<IndexId>& rows);

/// Whether a recurrence's rows lie nearer to each other in memory than its steps, in the first array that tells.
[[nodiscard]] bool has_rows_across(const PlanBuilder& builder, const Recurrence& recurrence);

/// Drops the values and recent inputs that neither the next state nor a store is made from.
void drop_unused(const Exprs& exprs, Recurrence& recurrence);

}  // namespace ricci
