#pragma once

#include "kernels/cuda/updates.cuh"

// Runs every iteration for its faults alone.

namespace ricci::kernel::check {

using Schedule = GpuSchedule;

template <class Body>
RICCI_FN void run(const Body& body) {
  const auto take = [](int /*pack*/, const auto& /*at*/, int /*length*/, auto run_lane) {
    RICCI_UNROLL
    for (int lane = 0; lane < Body::lanes; ++lane) run_lane(lane, Careful{});
  };
  for_each_update(body, body.schedule.packs, take, [] {});
}

}  // namespace ricci::kernel::check
