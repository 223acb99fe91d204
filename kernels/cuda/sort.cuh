#pragma once

#include "kernels/common/sort.hpp"
#include "kernels/cuda/warp.cuh"

// A block takes one chunk, a tile at a time. It sorts a tile in shared memory, so that the keys of each digit are
// written side by side. It has a thread for each digit.

namespace ricci::kernel::sort {

template <class Body>
class Tile {
 public:
  using Key = typename Chunk<Body>::Key;
  using Position = typename Chunk<Body>::Position;
  static constexpr int digits = Chunk<Body>::digits;
  static constexpr int warps = Body::threads / warp_size;
  static constexpr int items = Body::packs;  ///< for each thread
  static constexpr int size = items * Body::threads;
  static_assert(digits <= Body::threads);

  struct Shared {
    Position shifts[digits];  ///< from a digit's places in the tile to those among all keys
    Key keys[size];
    Position origins[size];
    u32 starts[warps][digits];  ///< of each warp's keys of each digit; at first, how many there are
    u32 totals[warps];
  };
  static_assert(sizeof(Shared) <= Body::shared_bytes);

  RICCI_FN Tile(const Chunk<Body>& chunk, i64 first)
      : chunk_(chunk),
        shared_(*shared_memory<Shared>(1)),
        first_(first),
        count_(int(lesser(i64{size}, chunk.end() - first))) {}

  /// `place` is where the next key of this thread's digit goes. Every thread of the block must call this.
  RICCI_FN void move(Position& place) {
    rank_in_warp();
    sync_block();  // each warp's counts, before they are summed up
    sum_up(place);
    sync_block();  // the starts, before they are read
    RICCI_UNROLL
    for (int k = 0; k < items; ++k) {
      if (own(k) >= count_) continue;
      const u32 at = ranks_[k] + shared_.starts[warp_number()][chunk_.digit(keys_[k])];
      shared_.keys[at] = keys_[k];
      shared_.origins[at] = chunk_.origin(first_ + own(k));
    }
    sync_block();  // the sorted tile, before it is written out
    RICCI_UNROLL_BY(4)
    for (int at = thread_number(); at < count_; at += Body::threads) {
      const Key key = shared_.keys[at];
      chunk_.put(shared_.shifts[chunk_.digit(key)] + at, key, shared_.origins[at]);
    }
  }

 private:
  RICCI_FN static int own(int k) { return (warp_number() * items + k) * warp_size + lane_number(); }

  /// Among the warp's keys of the same digit.
  RICCI_FN void rank_in_warp() {
    RICCI_UNROLL
    for (int k = 0; k < items; ++k) keys_[k] = chunk_.key(first_ + lesser(own(k), count_ - 1));
    u32* const counts = shared_.starts[warp_number()];
    for (int digit = lane_number(); digit < digits; digit += warp_size) counts[digit] = 0;
    sync_warp();  // the zeros, before any lane reads one
    RICCI_UNROLL
    for (int k = 0; k < items; ++k) {
      if (own(k) - lane_number() >= count_) break;
      const int digit = chunk_.digit(keys_[k]);
      u32 alike = ballot(own(k) < count_);
      RICCI_UNROLL
      for (int bit = 0; bit < Body::digit_bits; ++bit) {
        const u32 ones = ballot((digit >> bit & 1) != 0);
        alike &= (digit >> bit & 1) != 0 ? ones : ~ones;
      }
      ranks_[k] = counts[digit] + count_bits(alike & ((1U << lane_number()) - 1));
      sync_warp();  // every lane's read of its digit's count, before the last of them moves it on
      if (alike >> lane_number() == 1) counts[digit] = ranks_[k] + 1;
      sync_warp();  // those writes, before the next reads
    }
  }

  RICCI_FN void sum_up(Position& place) {
    const int digit = thread_number();
    u32 total = 0;
    RICCI_UNROLL
    for (int warp = 0; warp < warps; ++warp) total += digit < digits ? shared_.starts[warp][digit] : 0;
    u32 through = total;
    RICCI_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const u32 earlier = shuffle(through, lane_number() - distance);
      if (lane_number() >= distance) through += earlier;
    }
    if (lane_number() == warp_size - 1) shared_.totals[warp_number()] = through;
    sync_block();  // each warp's total, before later warps add it
    if (digit >= digits) return;
    u32 start = through - total;
    for (int warp = 0; warp < warp_number(); ++warp) start += shared_.totals[warp];
    shared_.shifts[digit] = place - start;
    place += total;
    RICCI_UNROLL
    for (int warp = 0; warp < warps; ++warp) {
      const u32 count = shared_.starts[warp][digit];
      shared_.starts[warp][digit] = start;
      start += count;
    }
  }

  const Chunk<Body>& chunk_;
  Shared& shared_;
  i64 first_;
  int count_;
  Key keys_[items];
  u32 ranks_[items];
};

template <class Body>
RICCI_FN void run(const Body& body) {
  const Chunk<Body> chunk{body.schedule, block_number()};
  const int digit = thread_number();
  auto* const counts = shared_memory<u32>(chunk.digits);
  if (digit < chunk.digits) counts[digit] = 0;
  sync_block();  // the zeros, before any count
  RICCI_UNROLL_BY(16)
  for (i64 k = chunk.begin() + thread_number(); k < chunk.end(); k += Body::threads)
    atomic_add(counts + chunk.digit(chunk.key(k)), 1U);
  sync_block();  // the counts, before they are read
  if (digit < chunk.digits) *chunk.count(digit) = counts[digit];
}

template <class Body>
RICCI_FN void finish(const Body& body) {
  const Chunk<Body> chunk{body.schedule, block_number()};
  auto place = thread_number() < chunk.digits ? chunk.start(thread_number()) : 0;
  for (i64 first = chunk.begin(); first < chunk.end(); first += Tile<Body>::size) Tile<Body>(chunk, first).move(place);
}

}  // namespace ricci::kernel::sort
