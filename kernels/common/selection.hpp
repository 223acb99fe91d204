#pragma once

#include "kernels/common/keys.hpp"

// One thread's way to the item at one position of a sequence, in a few registers. Out of range, it finds a zero.

namespace ricci::kernel::reducers {

template <class T>
struct filter {
  T value;
  i64 ahead;  ///< the items before the wanted one that are still to come

  RICCI_FN static filter none() { return {}; }
  RICCI_FN bool aim_at(i64 position) { return (ahead = position) >= 0; }
  RICCI_FN void add(T item, i64 /*position*/) {
    if (ahead == 0) value = item;
    ahead -= ahead >= 0 ? 1 : 0;
  }
  RICCI_FN T result() const { return value; }
};

/// Hoare's selection, with a pass over all items in place of each partition. A pass counts the items that are still in
/// question and come before the pivot, and draws the next pivot from each side.
template <class T>
struct Selection {
  struct Entry {
    keys::Key<T> key;
    i64 position;
    T item;
    RICCI_FN bool operator<(const Entry& other) const {
      return key < other.key || (key == other.key && position < other.position);
    }
  };
  /// The entry with the greatest lot so far; with a lot of 0, none.
  struct Draw {
    Entry entry;
    u64 lot;
  };

  Entry low;  ///< those in question lie between these
  Entry high;
  Entry pivot;  ///< at first, one that comes before all
  i64 wanted;   ///< among those in question
  i64 before;
  Draw draws[2];

  RICCI_FN bool aim_at(i64 position) {
    pivot = low = {0, -1, T{}};
    high = {~keys::Key<T>{}, highest<i64>(), T{}};
    return (wanted = position < 0 || position == highest<i64>() ? 0 : position + 1) > 0;
  }

  RICCI_FN void add(T item, i64 position) {
    const Entry entry{keys::key_of(item), position, item};
    if (!(low < entry && entry < high) || position == pivot.position) return;
    u64 lot = (u64(position) + u64(pivot.position) * 0xD1342543DE82EF95) * 0x9E3779B97F4A7C15;
    lot = (lot ^ lot >> 32) * 0xD6E8FEB86659FD93 | 1;
    if (entry < pivot) {
      ++before;
      if (lot > draws[0].lot) draws[0] = {entry, lot};
    } else if (lot > draws[1].lot) {
      draws[1] = {entry, lot};
    }
  }

  /// Returns whether the pivot is the result.
  RICCI_FN bool end_pass() {
    if (before == wanted) return true;
    const Draw next = wanted < before ? draws[0] : draws[1];
    if (wanted < before) {
      high = pivot;
    } else {
      low = pivot;
      wanted -= before + 1;
    }
    pivot = next.lot == 0 ? Entry{} : next.entry;
    before = 0;
    draws[0].lot = draws[1].lot = 0;
    return next.lot == 0;
  }
};

template <class T>
struct sort : Selection<T> {
  RICCI_FN static sort none() { return {}; }
  RICCI_FN T result() const { return this->pivot.item; }
};

template <class T>
struct argsort : Selection<T> {
  RICCI_FN static argsort none() { return {}; }
  RICCI_FN i64 result() const { return this->pivot.position < 0 ? 0 : this->pivot.position; }
};

}  // namespace ricci::kernel::reducers
