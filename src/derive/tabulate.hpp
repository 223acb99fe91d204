#pragma once

#include "derive/sized_program.hpp"

namespace ricci {

/// Computes reductions ahead into *tables*, each by a statement of its own, for one call's sizes.
///
/// - One expression has one value, but a float total depends on how a kernel groups its items. So with `regroups`, a
///   total that the program repeats is read from one table, or if that does not pay, is marked to be taken in order.
/// - So is any other reduction that it repeats, if that is costly.
/// - A reduction that is the same for many iterations gets a table where the planner could not hoist it: in a block, in
///   a statement that can fail, or if it is ragged.
///
/// A table never fails. Where its reduction can, the reader evaluates the first bad item again, and so fails as the
/// loop does. Short reductions are left where they are. Returns none if nothing changes.
[[nodiscard]] std::optional<Program> tabulate(const SizedProgram& given);

/// Only the first two of those.
[[nodiscard]] std::optional<Program> share_repeats(const SizedProgram& given);

}  // namespace ricci
