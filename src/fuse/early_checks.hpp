#pragma once

#include "graph/group.hpp"

namespace ricci {

// A statement that can fail may leave its checks to an operation ahead of it, and then take a kernel that records no
// fault.

/// A check in another kernel must find the same subscripts, and would have one thread for a long reduction.
[[nodiscard]] bool can_check_ahead(PlanBuilder& builder, const Statement& statement);
/// Whether the checks are few beside the work, or a kernel that records faults is much slower than one that need not.
[[nodiscard]] bool gains_by_early_check(PlanBuilder& builder, const Statement& statement, const Form& form);

[[nodiscard]] Group check_of(PlanBuilder& builder, const Statement& statement);
/// See derive/probes.hpp.
[[nodiscard]] Statement without_probes(Program& program, Statement statement);
[[nodiscard]] inline Reads after_a_check(const PlanBuilder& builder) {
  return builder.defers_faults() ? Reads::speculative : Reads::safe;
}

}  // namespace ricci
