#pragma once

#include "kernels/common/sort.hpp"
#include "kernels/cuda/warp.cuh"

// A block is one warp, and takes one chunk.

namespace ricci::kernel::sort {

/// Goes through the chunk's keys in order, a warp of them at a time. Calls `visit(key, origin, place)`, where a digit's
/// places count up from its entry in `places`. Every thread of the warp must call this.
template <class Body, class Visit>
RICCI_FN void rank_keys(const Chunk<Body>& chunk, typename Chunk<Body>::Position* places, Visit visit) {
  constexpr int ahead = 8;
  const u32 lower_lanes = (1U << lane_number()) - 1;
  sync_warp();  // the first places, before any lane reads one
  for (i64 first = chunk.begin() + lane_number(); first - lane_number() < chunk.end(); first += ahead * warp_size) {
    typename Chunk<Body>::Key keys[ahead];
    typename Chunk<Body>::Position origins[ahead];
    RICCI_UNROLL
    for (int k = 0; k < ahead; ++k) {
      keys[k] = chunk.key(lesser(first + k * warp_size, chunk.end() - 1));
      origins[k] = chunk.origin(lesser(first + k * warp_size, chunk.end() - 1));
    }
    RICCI_UNROLL
    for (int k = 0; k < ahead; ++k) {
      const bool exists = first + k * warp_size < chunk.end();
      const int digit = chunk.digit(keys[k]);
      u32 alike = ballot(exists);
      RICCI_UNROLL
      for (int bit = 0; bit < Body::digit_bits; ++bit) {
        const u32 ones = ballot((digit >> bit & 1) != 0);
        alike &= (digit >> bit & 1) != 0 ? ones : ~ones;
      }
      const auto place = places[digit] + count_bits(alike & lower_lanes);
      sync_warp();  // every lane's read of its digit's place, before the last of them moves it on
      if (exists && alike >> lane_number() == 1) places[digit] = place + 1;
      if (exists) visit(keys[k], origins[k], place);
      sync_warp();  // those writes, before the next reads
    }
  }
}

template <class Body>
RICCI_FN void run(const Body& body) {
  const Chunk<Body> chunk{body.schedule, block_number()};
  auto* const counts = shared_memory<u32>(chunk.digits);
  for (int digit = lane_number(); digit < chunk.digits; digit += warp_size) counts[digit] = 0;
  sync_warp();  // the zeros, before any count
  RICCI_UNROLL_BY(16)
  for (i64 k = chunk.begin() + lane_number(); k < chunk.end(); k += warp_size)
    atomic_add(counts + chunk.digit(chunk.key(k)), 1U);
  sync_warp();  // the counts, before they are read
  for (int digit = lane_number(); digit < chunk.digits; digit += warp_size) *chunk.count(digit) = counts[digit];
}

template <class Body>
RICCI_FN void finish(const Body& body) {
  const Chunk<Body> chunk{body.schedule, block_number()};
  auto* const places = shared_memory<typename Chunk<Body>::Position>(chunk.digits);
  for (int digit = lane_number(); digit < chunk.digits; digit += warp_size) places[digit] = chunk.start(digit);
  rank_keys(chunk, places, [&](auto key, auto origin, auto place) { chunk.put(place, key, origin); });
}

}  // namespace ricci::kernel::sort
