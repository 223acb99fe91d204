#pragma once

#include "kernels/cuda/warp.cuh"

// Running counts of items: across a warp, and across tiles by a decoupled look-back. See look_back.cuh for the paper.

namespace ricci::kernel {

RICCI_FN u32 lanes_before() { return (1U << lane_number()) - 1; }

/// Of this lane and those before it. Every thread of the warp must call this.
template <class T>
RICCI_FN T sum_through_lane(T value) {
  RICCI_UNROLL
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const T earlier = shuffle(value, lane_number() - distance);
    if (lane_number() >= distance) value += earlier;
  }
  return value;
}

/// Tiles are numbered as their blocks start, so that none waits for one that has not. Every thread of the block must
/// call this.
template <class T>
RICCI_FN T next_tile(T* counter, T& shared) {
  if (thread_number() == 0) shared = atomic_add(counter, T{1});
  sync_block();  // the number, before the others read it
  return shared;
}

/// What a tile has published: at first 0, then its own count, and last the count through its end. One word holds both
/// the count and which it is, so no fence is needed.
template <class Word>
struct Status {
  Word word;

  RICCI_FN static Status own(Word count) { return {count << 2 | 1}; }
  RICCI_FN static Status through(Word count) { return {count << 2 | 2}; }
  RICCI_FN static Status await(const Word* address) {
    Word word = load_relaxed(address);
    while (word == 0) word = load_relaxed(address);
    return {word};
  }
  RICCI_FN void publish(Word* address) const { store_relaxed(address, word); }
  RICCI_FN bool is_through() const { return (word & 2) != 0; }
  RICCI_FN Word count() const { return word >> 2; }
};

}  // namespace ricci::kernel
