#pragma once

#include "kernels/cpu/updates.hpp"

// Runs every iteration for its faults alone.

namespace ricci::kernel::check {

using Schedule = Grain;

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  for_each_batch(
      body, share_of(body, task, body.schedule.grain), [](int /*k*/, auto run_one) RICCI_INLINE { run_one(Careful{}); },
      [](const auto& /*first*/, int /*length*/, auto /*prefetch*/) {});
}

}  // namespace ricci::kernel::check
