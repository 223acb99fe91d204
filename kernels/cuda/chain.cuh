#pragma once

#include "kernels/common/affine.hpp"
#include "kernels/cuda/packs.cuh"

// A first-order recurrence in order: a thread for each row, with the state in a register and the inputs read ahead.
// Time is the last dimension.

namespace ricci::kernel::chain {

struct Schedule {
  i64 rows;
};

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  constexpr int time = Body::rank - 1;
  const Index row = Index(block_number()) * Body::threads + thread_number();
  if (row >= body.schedule.rows) return;
  typename Body::Point start{};
  locate<0, time>(body, row, start);
  typename Body::Value state{};
  const Index packs = packs_per_row<Body::rank>(body);
  for (Index first = 0; first < packs; first += Body::packs) {
    visit_packs<time, Body::rank>(body, start, first, 1, packs, [&](const auto& at, const auto& in, auto width) {
      Pack<typename Body::Value, decltype(width)::value> values;
      values[0] = state = advance(body, at, in, 0, state);
      RICCI_UNROLL
      for (int lane = 1; lane < width.value; ++lane)
        values[lane] = state = body.step(moved<time>(at, lane), in, lane, state);
      body.store(at, values);
    });
  }
}

}  // namespace ricci::kernel::chain
