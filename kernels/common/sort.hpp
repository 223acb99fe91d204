#pragma once

#include "kernels/common/types.hpp"

// One pass of a stable radix sort of keys and their first positions. `run` counts the digits in each chunk; once those
// counts have been summed up, `finish` moves each chunk's keys to their places.

namespace ricci::kernel::sort {

template <class Body>
struct Chunk {
  using Key = If<Body::wide_keys, u64, u32>;
  using Position = If<Body::wide_positions, u64, u32>;
  static constexpr int digits = 1 << Body::digit_bits;

  const Schedule& schedule;
  i64 number;

  RICCI_FN i64 begin() const { return number * schedule.chunk_length; }
  RICCI_FN i64 end() const { return lesser(begin() + schedule.chunk_length, schedule.count); }
  RICCI_FN Key key(i64 k) const { return static_cast<const Key*>(schedule.keys)[k]; }
  RICCI_FN int digit(Key of) const { return int(of >> schedule.shift) & (digits - 1); }
  RICCI_FN Position* count(int of) const {
    return static_cast<Position*>(schedule.counts) + of * schedule.chunks + number;
  }
  RICCI_FN Position start(int of) const { return of == 0 && number == 0 ? 0 : count(of)[-1]; }

  RICCI_FN Position origin(i64 k) const {
    return schedule.order == nullptr ? Position(k) : static_cast<const Position*>(schedule.order)[k];
  }

  RICCI_FN void put(Position place, Key value, Position from) const {
    static_cast<Key*>(schedule.sorted_keys)[place] = value;
    static_cast<Position*>(schedule.sorted_order)[place] = from;
  }
};

}  // namespace ricci::kernel::sort
