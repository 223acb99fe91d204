#pragma once

#include "classify/region.hpp"
#include "plan/builder.hpp"

namespace ricci {

// How large the parts of the statement being planned are.

/// The product of the loops' counts.
[[nodiscard]] std::int64_t iterations(const PlanBuilder& builder, const std::vector<Loop>& loops);
[[nodiscard]] std::int64_t iterations(const PlanBuilder& builder, const std::vector<Row>& rows);

/// The product of their counts. None if a range is not fixed.
[[nodiscard]] std::optional<std::int64_t> fixed_count(const PlanBuilder& builder, const std::vector<IndexId>& indices);
/// The same, where all are.
[[nodiscard]] inline std::int64_t points_of(const PlanBuilder& builder, const std::vector<IndexId>& indices) {
  return fixed_count(builder, indices).value();
}
/// Whether they have the same fixed ranges, in order.
[[nodiscard]] bool run_alike(const PlanBuilder& builder, const std::vector<IndexId>& a, const std::vector<IndexId>& b);

/// The iterations of its deepest nest, reductions included.
[[nodiscard]] double work_of(const PlanBuilder& builder, const Statement& statement);

/// The mean count of a range whose ends are affine in the indices around it.
[[nodiscard]] std::optional<double> mean_count(const PlanBuilder& builder, const Range& range);
/// Whether the target's subscripts are affine and in bounds, whatever the filter says, over loops that are fixed.
[[nodiscard]] bool has_plain_target(PlanBuilder& builder, const Statement& statement);

/// What is stored ahead should not take much more memory than the program's own arrays.

[[nodiscard]] bool can_store(const PlanBuilder& builder, const std::vector<IndexId>& indices);

}  // namespace ricci
