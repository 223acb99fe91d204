#pragma once

#include "kernels/cuda/team.cuh"

// Each of a row's threads keeps the `Body::capacity` least of its own entries in registers, in order. They then give up
// the least of all, one at a time. A row has at most a warp.

namespace ricci::kernel::top_k {

using Schedule = RowsInOrder;

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  using Entry = typename entries::Team<Body>::Entry;
  const entries::Team<Body> team(body, false);
  Entry kept[Body::capacity];
  RICCI_UNROLL
  for (Entry& entry : kept) entry = Entry::absent();
  const auto insert = [&](Entry sinking) {
    if (!(sinking < kept[Body::capacity - 1])) return;
    RICCI_UNROLL
    for (Entry& entry : kept) order(entry, sinking);
  };
  u32 length = 0;
  Index position = team.member;
  for (; position + (Body::packs - 1) * Body::group < row_items(body); position += Body::packs * Body::group) {
    Entry ahead[Body::packs];
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) ahead[k] = team.read(position + k * Body::group, length);
    RICCI_UNROLL
    for (const Entry& entry : ahead) insert(entry);
  }
  RICCI_NO_UNROLL
  for (; position < row_items(body); position += Body::group) insert(team.read(position, length));

  if constexpr (Body::group == 1) {
    RICCI_UNROLL
    for (int k = 0; k < Body::capacity; ++k) team[k] = kept[k];
  } else {
    const int leader = lane_number() - team.member;
    RICCI_NO_UNROLL
    for (int rank = 0; rank < Body::capacity; ++rank) {
      Entry least = kept[0];
      RICCI_UNROLL
      for (int distance = 1; distance < Body::group; distance *= 2) {
        Entry other = shuffle(least, lane_number() ^ distance);
        order(least, other);
      }
      if (lowest_bit(ballot(!(least < kept[0])) >> leader) != team.member) continue;
      team[rank] = least;
      RICCI_UNROLL
      for (int k = 1; k < Body::capacity; ++k) kept[k - 1] = kept[k];
      kept[Body::capacity - 1] = Entry::absent();
    }
    RICCI_UNROLL
    for (int distance = 1; Body::is_filtered && distance < Body::group; distance *= 2)
      length += shuffle(length, lane_number() ^ distance);
  }
  if (team.member == 0) team.length() = length;
  sync_warp();  // the row's entries and length, before its other threads read them
  team.take(Body::capacity);
}

}  // namespace ricci::kernel::top_k
