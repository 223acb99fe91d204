#pragma once

#include "kernels/common/totals.hpp"
#include "kernels/cuda/atomics.cuh"
#include "kernels/cuda/warp.cuh"

namespace ricci::kernel {

/// A block's own bins, in shared memory. With `Body::keyed`, there are too many for a slot each: a slot goes to the
/// first bin that asks for it, which is likely to be a hot one, and the rest go to global memory.
/// A slot holds `Body::slot_bins` neighbouring bins.
template <class Body>
class BinTable {
 public:
  using Key = typename Body::Bins::Key;
  using Item = typename Body::Bins::Item;
  using Total = typename Body::Bins::Total;
  using Items = Pack<Item, Body::slot_bins>;
  static constexpr Key none = ~Key{};

  /// Every thread of the block must call this.
  RICCI_FN explicit BinTable(const scatter::TableLayout& layout)
      : totals_(static_cast<Total*>(layout.totals)),
        slots_(int(layout.slots)),
        copy_bits_(int(layout.copy_bits)),
        hash_bits_(bits_for(u32(slots_)) - copy_bits_),
        copy_(thread_number() & ((1 << copy_bits_) - 1)) {
    u8* const memory = shared_memory<u8>(slots_ * i64(sizeof(Items) + (Body::keyed ? sizeof(Key) : 0)));
    cells_ = reinterpret_cast<Item*>(memory);
    keys_ = reinterpret_cast<Key*>(memory + slots_ * sizeof(Items));
    for (int slot = thread_number(); slot < slots_; slot += Body::threads) empty(slot);
    sync_block();  // the empty slots, before any update
  }

  /// Returns whether the table took it.
  RICCI_FN bool add(Key key, const Items& items) const {
    const int slot = (Body::keyed ? hash(key) : int(key)) << copy_bits_ | copy_;
    if constexpr (Body::keyed) {
      Key owner = load_relaxed(keys_ + slot);
      if (owner == none) owner = compare_and_swap(keys_ + slot, none, key) ? key : load_relaxed(keys_ + slot);
      if (owner != key) return add_to_totals(key, items), false;
    }
    if constexpr (halves) {
      // Two of the hardware's own additions are faster than a loop that swaps 64 bits.
      const auto low = u32(items[0]);
      const u32 high = u32(items[0] >> 32) + (atomic_add(words() + slot, low) + low < low ? 1 : 0);
      if (high != 0) atomic_add(words() + slots_ + slot, high);
    } else {
      RICCI_UNROLL
      for (int k = 0; k < Body::slot_bins; ++k)
        atomics::fold<Body::Bins::template Fold, false>(cells_ + k * slots_ + slot, items[k]);
    }
    return true;
  }

  /// Moves all to global memory. Every thread of the block must call this, after a barrier that follows the updates.
  RICCI_FN void flush() const {
    // A group of threads merges a slot's copies, as many atomic operations on one bin would wait for each other.
    const int copies = 1 << copy_bits_;
    const int group = lesser(copies, warp_size);
    const int member = thread_number() & (group - 1);
    for (int first = 0; first < slots_ >> copy_bits_; first += Body::threads / group) {
      const int number = first + thread_number() / group;
      const int slot = (number << copy_bits_) + member;
      const bool exists = slot < slots_;
      const Key key = !exists ? none : Body::keyed ? keys_[slot] : Key(number);
      if constexpr (Body::slot_bins > 1) {
        if (key != none) add_to_totals(key, get(slot));
      } else {
        flush_copies(key, slot, group, member);
      }
      if (exists && Body::keyed) empty(slot);
    }
  }

 private:
  /// Every thread of the warp must call this.
  RICCI_FN void flush_copies(Key key, int slot, int group, int member) const {
    using Fold = typename Body::Bins::template Fold<Total>;
    const Total nothing = convert<Total>(Body::Bins::Reducer::none().value);
    const bool joins = shuffle(key, lane_number() - member) == key && key != none;
    if (key != none && !joins) add_to_totals(key, get(slot));
    Total total = nothing;
    for (int copy = 0; joins && copy < 1 << copy_bits_; copy += group)
      total = atomics::folded<Fold>(total, convert<Total>(get(slot + copy)[0]));
    for (int distance = group / 2; distance > 0; distance /= 2)
      total = atomics::folded<Fold>(total, shuffle(total, lane_number() + distance));
    if (joins && member == 0 && !has_same_bits(total, nothing))
      atomics::fold<Body::Bins::template Fold, true>(totals_ + key, total);
  }

  static constexpr bool halves = is_same<typename Body::Bins::Reducer, reducers::sum<u64>>;

  RICCI_FN u32* words() const { return reinterpret_cast<u32*>(cells_); }

  /// Neither a range of bins nor a stride of a power of two crowds a slot.
  RICCI_FN int hash(Key key) const {
    const Key first = key / Body::slot_bins;
    return int(first + (first >> hash_bits_) + (first >> hash_bits_ >> hash_bits_)) & ((1 << hash_bits_) - 1);
  }

  RICCI_FN void empty(int slot) const {
    if constexpr (Body::keyed) keys_[slot] = none;
    if constexpr (halves) {
      words()[slot] = words()[slots_ + slot] = 0;
    } else {
      for (int k = 0; k < Body::slot_bins; ++k) cells_[k * slots_ + slot] = Body::Bins::Reducer::none().value;
    }
  }

  RICCI_FN Items get(int slot) const {
    Items items;
    if constexpr (halves) {
      items[0] = u64{words()[slots_ + slot]} << 32 | words()[slot];
    } else {
      RICCI_UNROLL
      for (int k = 0; k < Body::slot_bins; ++k) items[k] = cells_[k * slots_ + slot];
    }
    return items;
  }

  RICCI_FN void add_to_totals(Key key, const Items& items) const {
    if constexpr (Body::slot_bins > 1) {
      atomics::add_four(totals_ + key, items);
    } else {
      atomics::fold<Body::Bins::template Fold, true>(totals_ + key, convert<Total>(items[0]));
    }
  }

  Total* totals_;
  int slots_;
  int copy_bits_;
  int hash_bits_;
  int copy_;
  Item* cells_;
  Key* keys_;
};

}  // namespace ricci::kernel
