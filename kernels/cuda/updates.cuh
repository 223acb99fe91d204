#pragma once

#include "kernels/common/updates.hpp"
#include "kernels/cuda/packs.cuh"

namespace ricci::kernel {

/// A thread's `k`th pack in a tile. They lie `Body::run_stride` apart, if there is such a constant.
template <class Body>
RICCI_FN int own_pack(int k) {
  if constexpr (requires { Body::run_stride; }) {
    return (thread_number() / Body::run_stride * Body::packs + k) * Body::run_stride + thread_number() % Body::run_stride;
  } else {
    return k * Body::threads + thread_number();
  }
}

template <bool Full, class Body, class Take>
RICCI_FN void run_tile(const Body& body, typename Body::Index first, i64 end, int& failed, Take take) {
  typename Body::Point points[Body::packs];
  typename Body::template Inputs<Body::lanes> inputs[Body::packs];
  int lengths[Body::packs];
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    const auto pack = first + own_pack<Body>(k);
    locate_pack<0, Body::rank>(body, pack, points[k]);
    lengths[k] = Full                ? Body::lanes
                 : pack >= end       ? 0
                 : Body::whole_packs ? Body::lanes
                                     : pack_length<Body::rank>(body, points[k]);
    inputs[k] = body.template fetch<Body::lanes>(points[k], lengths[k]);
  }
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    take(k, points[k], lengths[k], [&, k](int lane, auto deliver) {
      if (lane < lengths[k]) body.run(moved<Body::rank - 1>(points[k], lane), inputs[k], lane, quick(deliver, failed));
    });
  }
}

/// Runs the block's share of the first `end` packs, and records their faults. For each of a thread's packs, calls
/// `take(k, at, length, run)`, in which `run(lane, deliver)` runs a lane if it exists; after each tile, `after()`.
/// Every thread of the block must call this, and all make the same calls.
template <class Body, class Take, class After>
RICCI_FN void for_each_update(const Body& body, i64 end, Take take, After after) {
  using Index = typename Body::Index;
  constexpr int lanes = Body::lanes;
  constexpr int last = Body::rank - 1;
  constexpr i64 tile = i64{Body::threads} * Body::packs;
  int failed = 0;
  const i64 whole = body.extent[last] % lanes == 0 ? end : Body::rank == 1 ? end - 1 : 0;
  for (i64 first = block_number() * tile; first < end; first += block_count() * tile) {
    first + tile <= whole ? run_tile<true>(body, Index(first), end, failed, take)
                          : run_tile<false>(body, Index(first), end, failed, take);
    after();
  }
  if (failed == 0) return;
  for (i64 first = block_number() * tile; first < end; first += block_count() * tile) {
    RICCI_NO_UNROLL
    for (int k = 0; k < Body::packs && first + own_pack<Body>(k) < end; ++k) {
      typename Body::Point at{};
      locate_pack<0, Body::rank>(body, Index(first + own_pack<Body>(k)), at);
      RICCI_NO_UNROLL
      for (int left = pack_length<Body::rank>(body, at); left > 0; --left, ++at[last])
        body.run(at, body.template fetch<1>(at), 0, Careful{});
    }
  }
}

}  // namespace ricci::kernel
