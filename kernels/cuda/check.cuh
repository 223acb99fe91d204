#pragma once

#include "kernels/cuda/updates.cuh"

// Runs every iteration for its faults alone.

namespace ricci::kernel::check {

struct Schedule {
  i64 packs;
};

template <class Body>
RICCI_FN void run(const Body& body) {
  check_updates(body, 0, body.schedule.packs);
}

}  // namespace ricci::kernel::check
