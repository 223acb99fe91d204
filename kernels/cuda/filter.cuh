#pragma once

#include "kernels/common/sequence.hpp"
#include "kernels/cuda/counts.cuh"

// A block tests a tile's items, lists those that pass in shared memory, looks back for how many have passed before, and
// takes its own side by side.

namespace ricci::kernel::filter {

/// The items that have passed in the `earlier` tiles before this one. Every thread of a warp must call this.
RICCI_FN u64 look_back(const u64* own, i64 earlier) {
  u64 total = 0;
  for (i64 back = 1 + lane_number();; back += warp_size) {
    const Status<u64> status = back <= earlier ? Status<u64>::await(own - back) : Status<u64>::through(0);
    const u32 finished = ballot(status.is_through());
    total += finished == 0 || lane_number() <= lowest_bit(finished) ? status.count() : 0;
    if (finished != 0) return shuffle(sum_through_lane(total), warp_size - 1);
  }
}

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  constexpr int warps = Body::threads / warp_size;
  struct Shared {
    u64 number;
    u64 before;
    u32 counts[warps];
    u16 positions[Body::tile];
  };
  static_assert(Body::tile == Body::threads * Body::packs && sizeof(Shared) <= 2 * Body::tile + 256);
  Shared& shared = *shared_memory<Shared>(1);
  const Schedule& schedule = body.schedule;
  const auto number = schedule.tiles == 1 ? u32(block_number()) : u32(next_tile(schedule.status, shared.number));
  const u32 tile = number % u32(schedule.tiles);
  const auto row = row_at(body, number / u32(schedule.tiles));
  const Index first = Index(tile) * Body::tile;
  const auto own = [](int k) { return (warp_number() * Body::packs + k) * warp_size + lane_number(); };

  u32 passes = 0;
  const auto test = [&](int k) { with_item(body, row, first + own(k), [&](auto /*item*/) { passes |= 1U << k; }); };
  if (first + Body::tile <= row_items(body)) {
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) test(k);
  } else {
    RICCI_NO_UNROLL
    for (int k = 0; k < Body::packs && first + own(k) < row_items(body); ++k) test(k);
  }
  const u32 through = sum_through_lane(u32(count_bits(passes)));
  if (lane_number() == warp_size - 1) shared.counts[warp_number()] = through;
  sync_block();  // each warp's count, before the others add it
  u32 place = 0;
  u32 count = 0;
  RICCI_UNROLL
  for (int warp = 0; warp < warps; ++warp) {
    place = warp == warp_number() ? count : place;
    count += shared.counts[warp];
  }
  u64* const status = schedule.status + 1 + number;
  if (thread_number() == 0 && schedule.tiles > 1) Status<u64>::own(count).publish(status);
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    const bool has_passed = (passes >> k & 1) != 0;
    const u32 lanes = ballot(has_passed);
    if (has_passed) shared.positions[place + count_bits(lanes & lanes_before())] = u16(own(k));
    place += count_bits(lanes);
  }
  if (warp_number() == 0) {
    const u64 before = tile == 0 ? 0 : look_back(status, tile);
    if (lane_number() == 0) {
      shared.before = before;
      if (tile + 1 < schedule.tiles)
        Status<u64>::through(before + count).publish(status);
      else
        schedule.lengths[number / u32(schedule.tiles)] = i64(before + count);
    }
  }
  sync_block();  // the list and the count before it, before they are read
  for (u32 k = thread_number(); k < count; k += Body::threads)
    body.take(Phase<0>{}, row, Streamed<bool>{i64(shared.before + k), first + shared.positions[k]});
}

}  // namespace ricci::kernel::filter
