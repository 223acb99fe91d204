#pragma once

#include "kernels/cpu/runs.hpp"

namespace ricci::kernel::map {

struct Schedule {
  i64 grain;
};

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const auto [begin, end] = share_of(body, task, body.schedule.grain);
  for_each_run<0, Body::rank>(body, {}, begin, end, end,
                              [&](const auto& first, i64 /*position*/, i64 length) RICCI_INLINE {
                                RICCI_INDEPENDENT
                                for (i64 k = 0; k < length; ++k) {
                                  const auto at = moved<Body::lane_dim>(first, k);
                                  body.template store<1>(at, {body.value(at, body.template fetch<1>(at), 0)});
                                }
                              });
}

}  // namespace ricci::kernel::map
