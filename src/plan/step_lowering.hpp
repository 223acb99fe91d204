#pragma once

#include "classify/algebra.hpp"
#include "classify/machine.hpp"
#include "plan/draft.hpp"

namespace ricci {

/// Gives an empty nest the machine's axes and functions, and arranges it. With an algebra, also what a scan needs.
/// Targets are read from where the draft has them, and written to `targets`.
void lower_machine(Draft& draft, Nest& nest, const Machine& machine, const Algebra* algebra,
                   const Table<ArrayId, BufferId>& targets);

/// Each adds the launches of a lowered machine. The chain runs it in order.
void schedule_chain(Draft& draft, Nest& nest, std::int64_t head, std::string_view purpose);
void schedule_scan(Draft& draft, Nest& nest, std::int64_t head, std::string_view purpose);

/// Whether a scan would be faster than the chain.
[[nodiscard]] bool scan_pays(const Draft& draft, const Nest& nest, std::int64_t run_bytes);

}  // namespace ricci
