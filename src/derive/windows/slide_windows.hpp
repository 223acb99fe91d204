#pragma once

#include "derive/sized_program.hpp"

namespace ricci {

/// Gives reductions over windows a cost that does not follow their width, for one call's sizes. They become recurrences
/// and maps over the summaries of a monoid, and nothing is subtracted: see blocks.hpp and ranges.hpp.
///
/// What it adds never fails. A window in which the loop could is left to the loop, so the first fault stays the same.
/// Float totals need `regroups`, and one that is repeated is shared first. Returns none if nothing changes.
[[nodiscard]] std::optional<Program> slide_windows(const SizedProgram& given);

/// Gives windows that are clipped, as `range(max(0, t-w+1), t+1)` is, a fixed width and a filter, so that their
/// gradients are windows of that width too. It leaves statements that can fail. Returns none if nothing changes.
[[nodiscard]] std::optional<Program> unclip_windows(const SizedProgram& given);

}  // namespace ricci
