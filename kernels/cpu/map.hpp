#pragma once

#include "kernels/common/map.hpp"
#include "kernels/cpu/runs.hpp"

namespace ricci::kernel::map {

using Schedule = Grain;

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const auto [begin, end] = share_of(body, task, body.schedule.grain);
  const auto run_row = [&](const auto& first, i64 /*position*/, i64 to) RICCI_INLINE {
    const auto point = [&](i64 k) RICCI_INLINE { return moved<Body::lane_dim>(first, k); };
    i64 from = 0;
    while (from < to && !is_inside(body, point(from))) run_anywhere(body, point(from++));
    while (from < to && !is_inside(body, point(to - 1))) run_anywhere(body, point(--to));
    RICCI_INDEPENDENT
    for (i64 k = from; k < to; ++k)
      body.template store<1>(point(k), {body.value(point(k), body.template fetch<1>(point(k)), 0)});
  };
  for_each_run<0, Body::rank>(body, {}, begin, end, end, run_row);
}

}  // namespace ricci::kernel::map
