#pragma once

#include "kernels/common/points.hpp"

// The plain loop: a thread for each outer point, which runs its inner points in order.

namespace ricci::kernel::loop {

using Schedule = GpuSchedule;

template <int Dim, class Body>
RICCI_FN void run_from(const Body& body, typename Body::Point& at) {
  if constexpr (Dim == Body::rank) {
    body.run(at, body.template fetch<1>(at), 0, 0);
  } else {
    for (at[Dim] = 0; at[Dim] < typename Body::Index(body.extent[Dim]); ++at[Dim]) run_from<Dim + 1>(body, at);
  }
}

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  const Index output = Index(block_number()) * Body::threads + thread_number();
  if (output >= body.schedule.outputs) return;
  typename Body::Point at{};
  locate<0, Body::outer_rank>(body, output, at);
  run_from<Body::outer_rank>(body, at);
}

}  // namespace ricci::kernel::loop
