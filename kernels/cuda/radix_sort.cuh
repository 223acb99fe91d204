#pragma once

#include "kernels/common/radix_sort.hpp"
#include "kernels/cuda/counts.cuh"

// After Adinets and Merrill, "Onesweep" (2022). `count` counts the digits of all passes at once. In each pass a block
// sorts a tile in shared memory, so that the keys of each digit are written side by side, and looks back for where.
// It has a thread for each digit.

namespace ricci::kernel::radix_sort {

template <class Body>
RICCI_FN void count(const Body& body) {
  using Key = typename Row<Body>::Key;
  using Index = typename Body::Index;
  constexpr int digits = Row<Body>::digits;
  const Schedule& schedule = body.schedule;
  const Row<Body> row(body, u32(block_number()) / u32(schedule.tiles));
  // Lanes with copies of their own do not meet in a bank.
  const int copies = int(schedule.copies);
  const int bins = Body::passes * digits;
  u32* const counts = shared_memory<u32>(bins * copies);
  for (int k = thread_number(); k < bins * copies; k += Body::threads) counts[k] = 0;
  sync_block();  // the zeros, before any count
  u32* const own = counts + (lane_number() & (copies - 1));
  const auto add = [&](Key key) {
    RICCI_UNROLL
    for (int pass = 0; pass < Body::passes; ++pass)
      atomic_add(own + (pass * digits + row.digit(key, pass)) * copies, 1U);
  };
  const auto first = Index(u32(block_number()) % u32(schedule.tiles) * schedule.tile_items);
  const auto end = Index(lesser(first + schedule.tile_items, row.length()));
  Index position = first + thread_number();
  for (; position + (Body::packs - 1) * Body::threads < end; position += Body::packs * Body::threads) {
    Key ahead[Body::packs];
    u32 passed = 0;
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k)
      row.with_key(position + k * Body::threads, [&](Key key) { ahead[k] = key, passed |= 1U << k; });
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) {
      if ((passed >> k & 1) != 0) add(ahead[k]);
    }
  }
  for (; position < end; position += Body::threads) row.with_key(position, add);
  sync_block();  // the counts, before they are read
  for (int bin = thread_number(); bin < bins; bin += Body::threads) {
    typename Row<Body>::Position total = 0;
    for (int copy = 0; copy < copies; ++copy) total += counts[bin * copies + ((copy + bin) & (copies - 1))];
    if (total != 0) global_add(static_cast<decltype(&total)>(schedule.counts) + row.number * bins + bin, total);
  }
}

template <class Body>
class Tile {
 public:
  using Key = typename Row<Body>::Key;
  using Position = typename Row<Body>::Position;
  using Index = typename Body::Index;
  static constexpr int digits = Row<Body>::digits;
  static constexpr int warps = Body::threads / warp_size;
  static constexpr int items = Body::packs;  ///< for each thread
  static constexpr int size = items * Body::threads;
  static constexpr bool drops = Body::is_filtered && Body::is_first;
  static_assert(digits % warp_size == 0 && digits <= Body::threads && items <= 32);

  struct Shared {
    Position number;
    Position totals[2][digits / warp_size];
    Position shifts[digits];  ///< from a digit's places in the tile to those in the row
    Position origins[Body::has_origins ? size : 1];
    Key keys[size];
    u32 starts[warps][digits];  ///< of each warp's keys of each digit; at first, how many there are
  };
  static_assert(sizeof(Shared) <= Body::shared_bytes);

  RICCI_FN Tile(const Body& body, Shared& shared, u32 number)
      : row_(body, number / u32(body.schedule.tiles)),
        shared_(shared),
        status_(static_cast<Position*>(body.schedule.status) + (1 + i64{number}) * digits + thread_number()),
        tile_(number % u32(body.schedule.tiles)),
        first_(Index(tile_) * size),
        count_(int(lesser(i64{size}, row_.length() - first_))) {}

  /// Every thread of the block must call this.
  RICCI_FN void move() {
    if (count_ <= 0) return;
    read();
    sync_block();  // each warp's counts, before they are summed up
    const Digit digit = sum_up();
    sync_block();  // the starts, before keys go there
    sort();
    if (thread_number() < digits) shared_.shifts[thread_number()] = look_back(digit) - digit.start;
    sync_block();  // the sorted tile and the shifts, before it is written out
    count_ == size ? write<true>() : write<false>();
  }

 private:
  /// The one of this thread.
  struct Digit {
    u32 count;
    u32 start;        ///< in the tile
    Position before;  ///< in the row's first tile, the row's keys that have lesser digits
  };

  RICCI_FN static int own(int k) { return (warp_number() * items + k) * warp_size + lane_number(); }
  RICCI_FN bool has(int k) const { return !drops || (passed_ >> k & 1) != 0; }

  /// Keys beyond the end are the greatest, and so stay there.
  RICCI_FN void read() {
    const auto fetch = [&](int k) {
      row_.with_key(first_ + own(k), [&](Key key) { keys_[k] = key, passed_ |= 1U << k; });
    };
    RICCI_UNROLL
    for (Key& key : keys_) key = ~Key{};
    if (count_ == size) {
      RICCI_UNROLL
      for (int k = 0; k < items; ++k) fetch(k);
    } else {
      RICCI_UNROLL
      for (int k = 0; k < items; ++k) {
        if (own(k) < count_) fetch(k);
      }
    }
    u32* const counts = shared_.starts[warp_number()];
    RICCI_UNROLL
    for (int digit = 0; digit < digits; digit += warp_size) counts[digit + lane_number()] = 0;
    sync_warp();  // the zeros, before any count
    RICCI_UNROLL
    for (int k = 0; k < items; ++k) {
      if (has(k)) atomic_add(counts + row_.digit(keys_[k]), 1U);
    }
  }

  RICCI_FN Digit sum_up() {
    const Schedule& schedule = row_.body.schedule;
    const bool has_digit = thread_number() < digits;
    u32 counts[warps];
    Digit digit{};
    if (has_digit) {
      RICCI_UNROLL
      for (int warp = 0; warp < warps; ++warp) digit.count += counts[warp] = shared_.starts[warp][thread_number()];
      if (tile_ > 0) Status<Position>::own(digit.count).publish(status_);
      const u32 through = sum_through_lane(digit.count);
      digit.start = through - digit.count;
      if (lane_number() == warp_size - 1) shared_.totals[0][warp_number()] = through;
      if (tile_ == 0) {
        const Position in_row =
            static_cast<const Position*>(schedule.counts)[row_.number * schedule.row_bins + thread_number()];
        digit.before = sum_through_lane(in_row) - in_row;
        if (lane_number() == warp_size - 1) shared_.totals[1][warp_number()] = digit.before + in_row;
      }
    }
    sync_block();  // each warp's totals, before later warps add them
    u32 kept = 0;
    Position length = 0;
    RICCI_UNROLL
    for (int warp = 0; warp < digits / warp_size; ++warp) {
      if (warp == warp_number()) digit.start += kept, digit.before += length;
      kept += u32(shared_.totals[0][warp]);
      if (tile_ == 0) length += shared_.totals[1][warp];
    }
    if constexpr (drops) {
      count_ = int(kept);
      if (tile_ == 0 && thread_number() == 0) schedule.lengths[row_.number] = i64(length);
    }
    if (!has_digit) return digit;
    if (tile_ == 0) Status<Position>::through(digit.before + digit.count).publish(status_);
    u32 start = digit.start;
    RICCI_UNROLL
    for (int warp = 0; warp < warps; ++warp) {
      shared_.starts[warp][thread_number()] = start;
      start += counts[warp];
    }
    return digit;
  }

  /// The last of a warp's lanes that have one digit takes places for them all.
  RICCI_FN void sort() {
    Position origins[items];
    RICCI_UNROLL
    for (int k = 0; Body::has_origins && k < items; ++k)
      origins[k] = row_.origin(first_ + (drops ? own(k) : lesser(own(k), count_ - 1)));
    RICCI_UNROLL
    for (int k = 0; k < items; ++k) {
      const u32 digit = row_.digit(keys_[k]);
      const u32 alike = lanes_alike<Body::digit_bits>(digit) & (drops ? ballot(has(k)) : ~0U);
      const int last = highest_bit(alike | (drops ? 1 : 0));
      const auto before = u32(count_bits(alike & lanes_before()));
      u32 start = 0;
      if (lane_number() == last && has(k)) start = atomic_add(&shared_.starts[warp_number()][digit], before + 1);
      const u32 place = shuffle_word(start, last) + before;
      if (!has(k)) continue;
      shared_.keys[place] = keys_[k];
      if constexpr (Body::has_origins) shared_.origins[place] = origins[k];
    }
  }

  /// Returns where the digit's first key of this tile goes.
  RICCI_FN Position look_back(const Digit& digit) const {
    if (tile_ == 0) return digit.before;
    Position before = 0;
    for (const Position* earlier = status_ - digits;; earlier -= digits) {
      const auto status = Status<Position>::await(earlier);
      before += status.count();
      if (status.is_through()) break;
    }
    Status<Position>::through(before + digit.count).publish(status_);
    return before;
  }

  template <bool IsWhole>
  RICCI_FN void write() const {
    RICCI_UNROLL_BY(IsWhole ? items : 1)
    for (int k = 0; k < items; ++k) {
      const int at = k * Body::threads + thread_number();
      if (!IsWhole && at >= count_) return;
      const Key key = shared_.keys[at];
      row_.put(shared_.shifts[row_.digit(key)] + at, key, shared_.origins[Body::has_origins ? at : 0]);
    }
  }

  Row<Body> row_;
  Shared& shared_;
  Position* status_;  ///< of this thread's digit
  u32 tile_;
  Index first_;
  int count_;
  Key keys_[items];
  u32 passed_ = 0;
};

template <class Body>
RICCI_FN void run(const Body& body) {
  auto& shared = *shared_memory<typename Tile<Body>::Shared>(1);
  const auto number = next_tile(static_cast<decltype(&shared.number)>(body.schedule.status), shared.number);
  Tile<Body>(body, shared, u32(number)).move();
}

}  // namespace ricci::kernel::radix_sort
