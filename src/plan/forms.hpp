#pragma once

#include "plan/draft.hpp"

// How each form of the statement being planned becomes launches. One that returns false has found that its
// preconditions do not hold at these sizes, and has left the target alone; the plain loop then runs instead.

namespace ricci {

bool plan_pointwise(Draft& draft, const Statement& statement);
/// Raises its own faults. With `check_first`, it does so before it writes to the target.
bool plan_scatter(Draft& draft, const Statement& statement, const Scatter& scatter, bool check_first);
bool plan_recurrence(Draft& draft, const Statement& statement, const Recurrence& recurrence);
void plan_plain_loop(Draft& draft, const Statement& statement, std::vector<IndexId> independent);

/// Runs all of the statement's checks, in parallel, and stores nothing. Its faults must not depend on what it writes.
void plan_checks(Draft& draft, const Statement& statement);

/// Gives kernels of their own to the reductions in `statement` that would be repeated, or are too large for a loop
/// inside a kernel. `kept` stays where it is.
void hoist_reductions(Draft& draft, const Statement& statement, std::optional<ExprId> kept = std::nullopt,
                      bool speculative = false);

/// Whether the target's subscripts are affine and in bounds, whatever the filter says, over loops that are fixed.
[[nodiscard]] bool has_plain_target(Draft& draft, const Statement& statement);

/// The product of the loops' counts.
[[nodiscard]] std::int64_t iterations(const Draft& draft, const std::vector<Loop>& loops);

}  // namespace ricci
