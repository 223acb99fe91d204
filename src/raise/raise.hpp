#pragma once

#include <map>
#include <set>

#include "ir/program.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

/// For some loops, by their turns, no fewer steps than any run of each takes in one call.
using StepCounts = std::map<std::size_t, std::int64_t>;

/// One call, as far as raising depends on it.
struct RaisedCall {
  std::span<const Argument> arguments;
  const Tuning& tuning;
  bool regroups = true;
  std::set<std::size_t>& consulted;  ///< gains the host scalars that the result holds for
  bool may_race = false;             ///< updates that collide by data may meet in another order in each call
};

/// False if `raise` would leave it as it is, whatever the call.
[[nodiscard]] bool may_be_raised(const Program& program);

/// Turns loops into the statements that they spell, wherever that keeps their meaning, and says who runs the rest. None
/// if the program would stay as it is. `bind` must have accepted the call.
[[nodiscard]] std::optional<Program> raise(const Program& program, const RaisedCall& call);

/// The same, but its blocks do not nest, and have fixed ranges and no conditions. It adds to `counts` the loops whose
/// steps data decide, and holds only if it has found them all there.
[[nodiscard]] std::optional<Program> raise_to_single_blocks(const Program& program, const RaisedCall& call,
                                                            StepCounts& counts);

/// The same results, with no argument written.
[[nodiscard]] Program without_updates(const Program& program, const RaisedCall& call);

/// A program that writes no argument, and whose results are the counts for these loops, in their order.
[[nodiscard]] Program count_steps_of(const Program& program, const RaisedCall& call, const StepCounts& loops);

}  // namespace ricci
