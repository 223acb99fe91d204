#pragma once

#include "kernels/common/radix_sort.hpp"
#include "kernels/cpu/runs.hpp"

// A task has one tile of a row. `count` counts the pass's digits in it, and `run` moves its keys to their places.

namespace ricci::kernel::radix_sort {

template <class Body>
struct Tile {
  using Key = typename Row<Body>::Key;
  using Position = typename Row<Body>::Position;
  static constexpr int digits = Row<Body>::digits;

  Row<Body> row;
  i64 number;

  RICCI_FN Tile(const Body& body, i64 task)
      : row(body, task / body.schedule.tiles), number(task % body.schedule.tiles) {}

  RICCI_FN Position* counts(i64 tile) const {
    return static_cast<Position*>(row.body.schedule.counts) + (row.number * row.body.schedule.tiles + tile) * digits;
  }

  /// Calls `visit(key, digit, position)` for each of its keys. Those are worked out ahead, in vectors.
  template <class Visit>
  RICCI_FN void for_each_key(Visit visit) const {
    constexpr i64 chunk = 256;
    const i64 begin = number * row.body.schedule.tile_items;
    const i64 end = lesser(begin + row.body.schedule.tile_items, row.length());
    for (i64 first = begin; first < end; first += chunk) {
      const i64 count = lesser(chunk, end - first);
      Key own[chunk];
      u32 digit[chunk];
      RICCI_INDEPENDENT
      for (i64 k = 0; k < count; ++k) {
        Key found = 0;
        u32 its_digit = digits;
        row.with_key(first + k, [&](Key key) RICCI_INLINE { its_digit = row.digit(found = key); });
        own[k] = found;
        digit[k] = its_digit;
      }
      for (i64 k = 0; k < count; ++k) {
        if (!Body::is_filtered || digit[k] < digits) visit(own[k], digit[k], first + k);
      }
      row.body.meter.count(count);
    }
  }
};

template <class Body>
RICCI_FN void count(const Body body, i64 task) {
  const Tile<Body> tile(body, task);
  // A run of one digit would wait for its own count at each key.
  constexpr int copies = 4;
  typename Tile<Body>::Position counts[Tile<Body>::digits][copies] = {};
  tile.for_each_key([&](auto /*key*/, u32 digit, i64 position)
                        RICCI_INLINE { ++counts[digit][position & (copies - 1)]; });
  for (int digit = 0; digit < tile.digits; ++digit)
    tile.counts(tile.number)[digit] = counts[digit][0] + counts[digit][1] + counts[digit][2] + counts[digit][3];
}

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  using Position = typename Tile<Body>::Position;
  const Tile<Body> tile(body, task);
  Position places[Tile<Body>::digits] = {};
  Position totals[Tile<Body>::digits] = {};
  for (i64 other = 0; other < body.schedule.tiles; ++other) {
    if (other == tile.number) __builtin_memcpy(places, totals, sizeof totals);
    for (int digit = 0; digit < tile.digits; ++digit) totals[digit] += tile.counts(other)[digit];
  }
  Position length = 0;
  for (int digit = 0; digit < tile.digits; ++digit) {
    places[digit] += length;
    length += totals[digit];
  }
  if (Body::is_filtered && Body::is_first && tile.number == 0) body.schedule.lengths[tile.row.number] = i64(length);
  tile.for_each_key([&](auto key, u32 digit, i64 position) RICCI_INLINE {
    const Position place = places[digit]++;
    // A processor follows only a few dozen streams by itself.
    if constexpr (!Body::is_last)
      prefetch_line(tile.row.template in_row<decltype(key)>(body.schedule.sorted_keys) + place + 16);
    if constexpr (!Body::is_last && Body::has_origins)
      prefetch_line(tile.row.template in_row<Position>(body.schedule.sorted_origins) + place + 16);
    tile.row.put(place, key, tile.row.origin(position));
  });
}

}  // namespace ricci::kernel::radix_sort
