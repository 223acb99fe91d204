#pragma once

#include "kernels/cuda/packs.cuh"

namespace ricci::kernel::map {

struct Schedule {
  i64 packs;
};

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  const Index first = Index(block_number()) * (Body::threads * Body::packs) + thread_number();
  visit_packs<0, Body::rank>(body, {}, first, Body::threads, Index(body.schedule.packs),
                             [&](const auto& at, const auto& in, auto width) {
                               Pack<typename Body::Value, decltype(width)::value> values;
                               RICCI_UNROLL
                               for (int lane = 0; lane < width.value; ++lane)
                                 values[lane] = body.value(moved<Body::rank - 1>(at, lane), in, lane);
                               body.store(at, values);
                             });
}

}  // namespace ricci::kernel::map
