#pragma once

#include "classify/algebra.hpp"
#include "classify/recurrence.hpp"
#include "graph/group.hpp"

namespace ricci {

// Groups that take steps in order.

/// The loops that are neither rows nor independent.
[[nodiscard]] std::vector<Loop> serial_loops(const Statement& statement, const std::vector<Row>& rows,
                                             const std::vector<IndexId>& independent);

/// The region as a recurrence whose state fits in registers, or else why it is none. Only `kept` are stored.
[[nodiscard]] std::variant<Recurrence, std::optional<Obstacle>> recurrence_of(PlanBuilder& builder,
                                                                              const Region& region, Loop time,
                                                                              const std::set<ArrayId>& kept);

/// Or else what prevents one. If only its totals do, it sets those apart.
[[nodiscard]] std::variant<Algebra, std::string> algebra_of(PlanBuilder& builder, Recurrence& recurrence);

/// Whether the recurrence has an algebra, and so few and long rows that a scan is likely to take it.
[[nodiscard]] bool is_scan(PlanBuilder& builder, Recurrence recurrence);

}  // namespace ricci
