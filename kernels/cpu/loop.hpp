#pragma once

#include "kernels/cpu/runs.hpp"

// The plain loop: outer points are independent, and the inner points of each run in order.

namespace ricci::kernel::loop {

using Schedule = Grain;

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  constexpr int outer = Body::outer_rank;
  const auto [begin, end] = share_of(body, task, body.schedule.grain);
  const i64 steps = count_points<outer, Body::rank>(body);
  const auto iterate = [&](const auto& at, i64 /*position*/)
                           RICCI_INLINE { body.run(at, body.template fetch<1>(at), 0, 0); };
  if constexpr (Body::lane_dim < outer) {
    for_each_run<0, outer>(
        body, {}, begin, end, strip, [&](const auto& first, i64 /*position*/, i64 length) RICCI_INLINE {
          for_each_point<outer, Body::rank>(body, first, 0, steps, [&](const auto& at, i64 /*position*/) RICCI_INLINE {
            RICCI_INDEPENDENT
            for (i64 k = 0; k < length; ++k) iterate(moved<Body::lane_dim>(at, k), 0);
          });
        });
  } else {
    for_each_point<0, outer>(body, {}, begin, end, [&](const auto& at, i64 /*position*/) RICCI_INLINE {
      for_each_point<outer, Body::rank>(body, at, 0, steps, iterate);
    });
  }
}

}  // namespace ricci::kernel::loop
