#pragma once

#include "classify/machine.hpp"
#include "plan/draft.hpp"

// How each form of the statement being planned becomes launches. One that returns false has found that its
// preconditions do not hold at these sizes, and has left the target alone; the plain loop then runs instead.

namespace ricci {

bool plan_pointwise(Draft& draft, const Statement& statement);
/// For a pointwise statement with a plain target, and a reduction whose range is not fixed.
bool plan_ragged(Draft& draft, const Statement& statement);
/// Raises its own faults. With `protect`, it does so before it writes to the target.
bool plan_scatter(Draft& draft, const Statement& statement, const Scatter& scatter, bool protect);
/// For a statement with a ragged loop. Raises its own faults.
void plan_ragged_scatter(Draft& draft, const Statement& statement, const Form& form);
void plan_plain_loop(Draft& draft, const Statement& statement, std::vector<IndexId> independent);

/// The region's machine, if it has one, and its faults can be found before it runs.
[[nodiscard]] std::optional<Machine> machine_of(Draft& draft, const Region& region, Loop time,
                                                const std::vector<Row>& rows);
/// Raises the region's faults before it writes anything.
void plan_machine(Draft& draft, const Region& region, const Machine& machine);

/// Only its launches, which do not fail.
void schedule_machine(Draft& draft, const Machine& machine, std::string_view purpose = {});

/// For a region whose other loops are independent within each step, and have too little work for launches of their own.
bool plan_team(Draft& draft, const Region& region, Loop time, const std::vector<Row>& rows);
/// For a statement with two serial loops, and no others but its rows.
bool plan_wavefront(Draft& draft, const Statement& statement, const Loop& outer, const Loop& inner,
                    const std::vector<Row>& rows);

/// Runs all of the statement's checks, in parallel, and stores nothing. Its faults must not depend on what it writes.
void plan_checks(Draft& draft, const Statement& statement);
/// The same if it can fail, and then raises its faults.
void check_first(Draft& draft, const Statement& statement);
/// Whether the region's faults can be found before it runs: none depends on what it writes.
[[nodiscard]] bool has_early_faults(const Draft& draft, const Region& region);

/// Gives kernels of their own to the reductions in `statement` that would be repeated, or are too large for a loop
/// inside a kernel. Those `kept` stay where they are.
void hoist_reductions(Draft& draft, const Statement& statement, const std::vector<ExprId>& kept = {},
                      bool speculative = false);

/// Whether the target's subscripts are affine and in bounds, whatever the filter says, over loops that are fixed.
[[nodiscard]] bool has_plain_target(Draft& draft, const Statement& statement);

[[nodiscard]] bool can_fail(const Draft& draft, const Region& region);

/// The product of the loops' counts.
[[nodiscard]] std::int64_t iterations(const Draft& draft, const std::vector<Loop>& loops);
[[nodiscard]] std::int64_t iterations(const Draft& draft, const std::vector<Row>& rows);

/// The loops that are neither rows nor independent.
[[nodiscard]] std::vector<Loop> serial_loops(const Statement& statement, const std::vector<Row>& rows,
                                             const std::vector<IndexId>& independent);

}  // namespace ricci
