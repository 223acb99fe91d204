#pragma once

#include "kernels/cuda/team.cuh"

// A bitonic network, in which each of a row's threads holds a run of `Body::packs` entries in registers. Stages between
// threads go by shuffles, and between warps through shared memory.

namespace ricci::kernel::sort_rows {

using Schedule = RowsInOrder;

template <class Body>
class Run {
 public:
  using Entry = typename entries::Team<Body>::Entry;
  static constexpr int size = Body::packs;

  RICCI_FN explicit Run(const Body& body) : team_(body, false) {
    RICCI_UNROLL
    for (int k = 0; k < size; ++k) held_[k] = team_[team_.member * size + k];
  }

  /// Every thread of the block must call this.
  RICCI_FN void sort() {
    entries::sort<size>(held_);
    RICCI_NO_UNROLL
    for (int merged = 2; merged <= Body::group; merged *= 2) {
      exchange<true>(merged - 1, merged / 2);
      RICCI_NO_UNROLL
      for (int distance = merged / 4; distance > 0; distance /= 2) exchange<false>(distance, distance);
      entries::sort_bitonic<size>(held_);
    }
  }

  RICCI_FN void write() const {
    RICCI_UNROLL
    for (int k = 0; k < size; ++k) team_[team_.member * size + k] = held_[k];
  }

 private:
  /// With the thread whose number differs in the bits of `mask`. The one that has the bit `upper` keeps the greater.
  template <bool Mirrored>
  RICCI_FN void exchange(int mask, int upper) {
    Entry others[size];
    if (Body::group > warp_size && mask >= warp_size) {
      write();
      sync_block();  // each run, before its partner reads it
      RICCI_UNROLL
      for (int k = 0; k < size; ++k) others[k] = team_[(team_.member ^ mask) * size + k];
      sync_block();  // those reads, before the runs are written again
    } else {
      RICCI_UNROLL
      for (int k = 0; k < size; ++k) others[k] = shuffle(held_[k], lane_number() ^ mask);
    }
    const bool keeps_greater = (team_.member & upper) != 0;
    RICCI_UNROLL
    for (int k = 0; k < size; ++k) {
      const Entry& other = others[Mirrored ? size - 1 - k : k];
      if (bool(other < held_[k]) != keeps_greater) held_[k] = other;
    }
  }

  entries::Team<Body> team_;
  Entry held_[size];
};

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  static_assert(Body::capacity == Body::group * Body::packs);
  const entries::Team<Body> team(body, Body::lane_dim < Body::outer_rank);
  if constexpr (Body::is_filtered) {
    if (team.member == 0) team.length() = 0;
    sync_block();  // that zero, before any count
  }
  u32 length = 0;
  typename Run<Body>::Entry read[Body::packs];
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    // Past the end it reads the last item again, so that no branch keeps the loads from overlapping.
    const Index position = team.member + k * Body::group;
    u32 passes = 0;
    read[k] = team.read(lesser(position, row_items(body) - 1), passes);
    if (position < row_items(body))
      length += passes;
    else
      read[k] = Run<Body>::Entry::absent();
  }
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) team[team.member + k * Body::group] = read[k];
  if constexpr (Body::is_filtered) atomic_add(&team.length(), length);
  sync_block();  // the entries, before other threads hold them
  Run<Body> own(body);
  own.sort();
  own.write();
  sync_block();  // the sorted entries, before they are taken
  team.take(Body::capacity);
}

}  // namespace ricci::kernel::sort_rows
