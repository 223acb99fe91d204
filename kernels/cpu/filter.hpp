#pragma once

#include "kernels/common/sequence.hpp"
#include "kernels/cpu/runs.hpp"

// A task tests a tile's items, lists those that pass, learns from the tile before how many have passed so far, and
// takes its own. Short rows have one tile each, and a task has several of those.

namespace ricci::kernel::filter {

/// Returns how many positions it has listed.
template <class Body>
RICCI_FN int list_passing(const Body& body, const typename Body::Point& row, i64 first, u16* positions) {
  constexpr i64 group = 64;
  const i64 count = lesser(i64{Body::tile}, row_items(body) - first);
  alignas(group) u8 passes[Body::tile + group];
  RICCI_INDEPENDENT
  for (i64 k = 0; k < count; ++k) {
    u8 own = 0;
    with_item(body, row, first + k, [&](auto /*item*/) RICCI_INLINE { own = 1; });
    passes[k] = own;
  }
  __builtin_memset(passes + count, 0, group);
  int listed = 0;
  for (i64 start = 0; start < count; start += group) {
    u64 bits = 0;
    RICCI_UNROLL_SHORT
    for (int k = 0; k < group; k += 8) bits |= (from_bytes<u64>(passes + start + k) * 0x0102040810204080 >> 56) << k;
    // Four at a time, whether or not there are as many, so that the branch is easy to predict.
    u16* next = positions + listed;
    listed += __builtin_popcountll(bits);
    do {
      RICCI_UNROLL_SHORT
      for (int k = 0; k < 4; ++k, bits &= bits - 1) *next++ = u16(start + __builtin_ctzll(bits | 1ULL << 63));
    } while (bits != 0);
  }
  return listed;
}

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const Schedule& schedule = body.schedule;
  const i64 end = lesser((task + 1) * schedule.grain, count_points<0, Body::outer_rank>(body) * schedule.tiles);
  for (i64 number = task * schedule.grain; number < end; ++number) {
    const i64 tile = number % schedule.tiles;
    const auto row = row_at(body, number / schedule.tiles);
    u16 positions[Body::tile + 4];
    const int count = list_passing(body, row, tile * Body::tile, positions);
    i64 before = 0;
    for (int tries = 0; tile > 0 && (before = i64(load_acquire(schedule.status + number - 1)) - 1) < 0; ++tries) {
      if (tries >= poll_period) relax();
    }
    if (tile + 1 < schedule.tiles) {
      store_release(schedule.status + number, u64(before + count + 1));
    } else {
      schedule.lengths[number / schedule.tiles] = before + count;
    }
    for (int k = 0; k < count; ++k)
      body.take(Phase<0>{}, row, Streamed<bool>{before + k, tile * Body::tile + positions[k]});
    body.meter.count(row_items(body) / schedule.tiles);
  }
}

}  // namespace ricci::kernel::filter
