#pragma once

#include "graph/group.hpp"

namespace ricci {

/// A recurrence whose first statement fills a table that only the others read, as recurrences that each hold a strip of
/// its columns in registers, and leave only their last columns for the next. They write no element of the table itself,
/// and read it only where that statement has not written; with `is_blank`, nowhere.
///
/// None if a cell reads a later column, or one at no fixed distance.
[[nodiscard]] std::optional<Graph> in_strips(PlanBuilder& builder, const Group& recurrence, bool is_blank);

/// The one axis of the statement's target that the index runs along.
[[nodiscard]] std::optional<std::size_t> axis_along(const PlanBuilder& builder, const Statement& statement,
                                                    IndexId index);

/// How many steps before the writer's own is the one that writes what a load of its table reads, if that is fixed.
[[nodiscard]] std::optional<std::int64_t> steps_back(const PlanBuilder& builder, const Statement& writer, Loop time,
                                                     ExprId load);
/// What the statement writes in all its steps: see `box_of`.
[[nodiscard]] std::optional<std::vector<Interval>> box_with_time(const PlanBuilder& builder, Statement statement,
                                                                 Loop time);

}  // namespace ricci
