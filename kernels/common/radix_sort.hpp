#pragma once

#include "kernels/common/sequence.hpp"

// One pass of a stable radix sort of each row, from the lowest digit up. The first evaluates the items, and drops those
// that fail the filter. The last hands each to `Body::take`. Between passes, keys and their origins are in scratch.

namespace ricci::kernel::radix_sort {

template <class Body>
struct Row {
  using Item = typename Body::Item;
  using Key = keys::Key<Item>;
  using Position = If<Body::wide_positions, u64, u32>;
  static constexpr int digits = 1 << Body::digit_bits;

  const Body& body;
  i64 number;
  typename Body::Point at;

  RICCI_FN Row(const Body& own, i64 row) : body(own), number(row), at(row_at(own, row)) {}

  /// Of this pass's input.
  RICCI_FN i64 length() const {
    return Body::is_filtered && !Body::is_first ? body.schedule.lengths[number] : row_items(body);
  }

  /// Calls `use(key)` unless the item fails the filter. A zero's key has its sign, which is no part of any digit.
  template <class Use>
  RICCI_FN void with_key(typename Body::Index position, Use use) const {
    if constexpr (Body::is_first) {
      with_item(body, at, position, [&](Item item) { use(keys::key_of(item, keys::sign_of(item))); });
    } else {
      use(in_row<const Key>(body.schedule.keys)[position]);
    }
  }

  RICCI_FN Position origin(typename Body::Index position) const {
    if constexpr (Body::is_first || !Body::has_origins) return Position(position);
    return in_row<const Position>(body.schedule.origins)[position];
  }

  RICCI_FN static u32 digit(Key key, int pass) {
    if constexpr (Real<Item> && Body::is_first) key = key == keys::zero<Item> + 1 ? keys::zero<Item> : key;
    return u32(key >> pass * Body::digit_bits) & (digits - 1);
  }
  RICCI_FN u32 digit(Key key) const { return digit(key, Body::is_first ? 0 : int(body.schedule.pass)); }

  RICCI_FN void put(Position place, Key key, Position from) const {
    if constexpr (Body::is_last) {
      body.take(Phase<0>{}, at, Streamed<Item>{i64(place), i64(from), keys::item_of<Item>(key)});
    } else {
      in_row<Key>(body.schedule.sorted_keys)[place] = key;
      if constexpr (Body::has_origins) in_row<Position>(body.schedule.sorted_origins)[place] = from;
    }
  }

  template <class T>
  RICCI_FN T* in_row(void* memory) const {
    return static_cast<T*>(memory) + number * row_items(body);
  }
};

}  // namespace ricci::kernel::radix_sort
