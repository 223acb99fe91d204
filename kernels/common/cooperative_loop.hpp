#pragma once

#include "kernels/common/points.hpp"

// Each outer point has a team that takes steps in order, and in each step, rounds. In a round it goes through the
// phases, whose members are independent. A phase may first reduce some items for each member.

namespace ricci::kernel::cooperative_loop {

/// The step, the round, the member and the item.
using Turn = Lanes<i64, 4>;

template <class Body, class AnyPhase>
concept Reduces = requires(AnyPhase phase) {
  Body::none(phase);
};

/// Calls `take(phase, step, round)` in order.
template <class Body, class Take>
RICCI_FN void for_each_phase(const Body& body, Take take) {
  for (i64 step = 0; step < body.schedule.steps; ++step) {
    for (i64 round = 0; round < body.schedule.rounds; ++round)
      Body::each_phase([&](auto phase) { take(phase, step, round); });
  }
}

}  // namespace ricci::kernel::cooperative_loop
