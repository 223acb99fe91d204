#pragma once

#include "kernels/common/updates.hpp"
#include "kernels/cuda/packs.cuh"

namespace ricci::kernel {

/// Whether a thread takes one column of `Body::run_length` neighbouring rows, a tile for each.
template <class Body>
concept HasRuns = requires {
  requires Body::run_length >
  1;
};

template <class Body>
RICCI_FN constexpr int tiles_in_run() {
  if constexpr (HasRuns<Body>) return Body::run_length;
  return 1;
}

/// A thread's `k`th pack in that tile of a run.
template <class Body>
RICCI_FN int own_pack(int tile, int k) {
  if constexpr (HasRuns<Body>) {
    return (thread_number() / Body::row_packs * Body::run_length + tile) * Body::row_packs +
           thread_number() % Body::row_packs;
  } else {
    return k * Body::threads + thread_number();
  }
}

template <bool Full, class Body, class Take>
RICCI_FN void run_tile(const Body& body, typename Body::Index first, int tile, i64 end, int& failed, Take take) {
  typename Body::Point points[Body::packs];
  typename Body::template Inputs<Body::lanes> inputs[Body::packs];
  int lengths[Body::packs];
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    const auto pack = first + own_pack<Body>(tile, k);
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
  constexpr int tiles = tiles_in_run<Body>();
  constexpr i64 run = i64{Body::threads} * Body::packs * tiles;
  int failed = 0;
  const i64 whole = body.extent[last] % lanes == 0 ? end : Body::rank == 1 ? end - 1 : 0;
  for (i64 first = block_number() * run; first < end; first += block_count() * run) {
    RICCI_NO_UNROLL
    for (int tile = 0; tile < tiles; ++tile) {
      first + run <= whole ? run_tile<true>(body, Index(first), tile, end, failed, take)
                           : run_tile<false>(body, Index(first), tile, end, failed, take);
      after();
    }
  }
  if (!(tiles > 1 ? sync_any(failed != 0) : failed != 0)) return;
  for (i64 first = block_number() * run; first < end; first += block_count() * run) {
    RICCI_NO_UNROLL
    for (i64 pack = first + thread_number(); pack < lesser(first + run, end); pack += Body::threads) {
      typename Body::Point at{};
      locate_pack<0, Body::rank>(body, Index(pack), at);
      RICCI_NO_UNROLL
      for (int left = pack_length<Body::rank>(body, at); left > 0; --left, ++at[last])
        body.run(at, body.template fetch<1>(at), 0, Careful{});
    }
  }
}

}  // namespace ricci::kernel
