#pragma once

#include "kernels/cpu/updates.hpp"

// Any scatter, exactly as its loop: each task owns some of the bins, looks at every update, and makes those of its own.

namespace ricci::kernel::owned {

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  alignas(64) u32 owners[batch];
  const auto find_owner = [&](int k, auto run_one) RICCI_INLINE {
    u32 owner = ~0U;
    // Neighbouring bins share a cache line, and so an owner.
    run_one([&](i64 bin)
                RICCI_INLINE { owner = (u32(bin >> 6) * 2654435761U >> 16) * u32(body.schedule.tasks) >> 16; });
    owners[k] = owner;
  };
  const auto update = [&](const auto& first, int length, auto /*prefetch*/) RICCI_INLINE {
    u8 own[batch];
    int count = 0;
    for (int k = 0; k < length; ++k) {
      own[count] = u8(k);
      count += owners[k] == u32(task) ? 1 : 0;
    }
    for (int k = 0; k < count; ++k) {
      const auto at = moved<Body::rank - 1>(first, i64{own[k]});
      body.update(at, body.template fetch<1>(at), 0);
    }
  };
  for_each_batch(body, {0, count_points<0, Body::rank>(body)}, find_owner, update);
}

}  // namespace ricci::kernel::owned
