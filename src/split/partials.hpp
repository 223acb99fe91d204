#pragma once

#include "ir/program_builder.hpp"
#include "split/step.hpp"

// Reductions and scatters, whose tasks each give a partial result.

namespace ricci::split {

/// Whether the result is the same however the items are grouped, or else may differ.
[[nodiscard]] bool may_regroup(Op op, DType type, bool regroup);

/// The statement's reductions that can be computed before it and in parts, in the order of evaluation.
[[nodiscard]] std::vector<ExprId> movable_reductions(ProgramBuilder& builder, const Statement& statement, bool regroup);

/// The same statement, in which each reduction whose bounds follow from other indices has the widest of its ranges, and
/// a filter.
[[nodiscard]] Statement with_fixed_ranges(ProgramBuilder& builder, Statement statement);

/// Makes the statement read one of those from a new array. Returns the statement that fills that array, whose value is
/// the reduction, and whose indices are its own.
[[nodiscard]] Statement move_out(ProgramBuilder& builder, Statement& statement, ExprId reduction);

/// Such a statement for a product of floats, as a start and an update. Its partial results could overflow; the update
/// is a recurrence, which checks for that.
[[nodiscard]] std::vector<Statement> as_updates(ProgramBuilder& builder, const Statement& statement);

/// Each of these makes a step of one statement `combined`.
void combine_reduction(ProgramBuilder& builder, Step& step);
void combine_fold(ProgramBuilder& builder, Step& step, Op op);
void combine_last_writes(ProgramBuilder& builder, Step& step);

}  // namespace ricci::split
