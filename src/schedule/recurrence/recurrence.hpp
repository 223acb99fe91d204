#pragma once

#include "graph/reverse_sweep.hpp"
#include "graph/steps.hpp"
#include "plan/builder.hpp"

namespace ricci {

// Statements and blocks with serial loops. One of these that returns false has added nothing.

void plan_plain_loop(PlanBuilder& builder, const Statement& statement, std::vector<IndexId> independent);
/// The same in one launch, with no search for more parallel work.
void plan_as_written(PlanBuilder& builder, const Statement& statement, const std::vector<IndexId>& independent);

/// The region's recurrence, if it has one. If not, `explain` learns why.
[[nodiscard]] std::optional<Recurrence> recurrence_to_plan(PlanBuilder& builder, const Region& region, Loop time,
                                                           const std::set<ArrayId>& kept);

/// Raises the faults of a region whose state decides none.
void check_steps(PlanBuilder& builder, const Region& region, Loop time);

/// Raises the region's faults too.
void plan_recurrence(PlanBuilder& builder, const Region& region, const Recurrence& recurrence);

/// Only its launches, which do not fail.
void schedule_recurrence(PlanBuilder& builder, const Recurrence& recurrence, std::string_view purpose = {});

void plan_reverse_sweep(PlanBuilder& builder, const ReverseSweep& sweep);

/// For a region whose other loops are independent within each step, and have too little work for launches of their own.
bool plan_cooperative_loop(PlanBuilder& builder, const Region& region, Loop time, const std::vector<Row>& rows);
/// One launch for a block whose runner is no host.
void plan_in_threads(PlanBuilder& builder, const Item& block);
/// One launch for the statements of a block, with a thread for each row.
void plan_rows_in_threads(PlanBuilder& builder, const std::vector<Statement>& statements, Loop time,
                          const std::vector<Row>& rows);
/// For a statement with two serial loops, and no others but its rows.
bool plan_wavefront(PlanBuilder& builder, const Statement& statement, const Loop& outer, const Loop& inner,
                    const std::vector<Row>& rows);

}  // namespace ricci
