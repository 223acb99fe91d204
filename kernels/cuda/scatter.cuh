#pragma once

#include "kernels/cuda/bin_table.cuh"
#include "kernels/cuda/updates.cuh"

// Updates that may meet in any order. Neighbours with one bin merge in registers, hot bins gather in shared memory, and
// the rest are atomic operations on the totals. So one kernel serves any distribution of bins.

namespace ricci::kernel::scatter {

using Schedule = GpuSchedule;

template <class Body>
class Block {
 public:
  using Table = BinTable<Body>;
  using Key = typename Body::Bins::Key;
  using Item = typename Body::Bins::Item;
  using Update = totals::Update<Key, Item>;
  static constexpr int lanes = Body::lanes;

  RICCI_FN explicit Block(const Body& body) : body_(body), table_(body.schedule.table) {}

  RICCI_FN void run() {
    // A whole tile's updates are found before any is made, so that what they gather is in flight together.
    Update updates[Body::packs * Body::updates][lanes];
    RowSum sums[Body::packs];
    const auto find = [&](int k, const auto& at, int length, auto run_lane) {
      sums[k] = {RowTotal::none(), at, length > 0};
      RICCI_UNROLL
      for (int lane = 0; lane < lanes; ++lane) {
        RICCI_UNROLL
        for (int number = 0; number < Body::updates; ++number)
          updates[k * Body::updates + number][lane] = {Table::none, {}};
        run_lane(lane, [&, lane](auto first, auto... value) {
          if constexpr (sizeof...(value) == 0) {
            sums[k].total.add(first, 0);
          } else {
            updates[k * Body::updates + first][lane] =
                totals::update_of<typename Body::Bins>(body_.schedule.layout, value...);
          }
        });
      }
    };
    int tiles = 0;
    const auto after_tile = [&] {
      RICCI_UNROLL
      for (int k = 0; k < Body::packs * Body::updates; ++k) make(updates[k]);
      if constexpr (Body::sums_rows) {
        RICCI_UNROLL
        for (RowSum& sum : sums) store(sum);
      }
      if (!Body::keyed || ++tiles < int(body_.schedule.period)) return;
      // A table that is full of cold bins starts afresh, which costs no more than its misses would have.
      const bool is_cold = sync_any(4 * misses_ > tiles * Body::packs * Body::updates * lanes /
                                                      Body::slot_bins);  // the updates, before the flush
      tiles = misses_ = 0;
      if (!is_cold) return;
      table_.flush();
      sync_block();  // the empty slots, before any update
    };
    for_each_update(body_, body_.schedule.packs, find, after_tile);
    sync_block();  // the updates, before the flush
    table_.flush();
  }

 private:
  using RowTotal = reducers::sum<f32>;

  /// A thread's share of the sum along its row.
  struct RowSum {
    RowTotal total;
    typename Body::Point at;
    bool exists;
  };

  /// Every thread of the warp must call this.
  RICCI_FN void store(RowSum& sum) const {
    static_assert(is_same<RowTotal, typename Body::Reducer>);
    merge_lanes(sum.total, Body::row_length / lanes);
    if (sum.exists && sum.at[Body::rank - 1] == 0) body_.template store<1>(sum.at, {sum.total.result()});
  }

  RICCI_FN static Item merged(Item a, Item b) { return atomics::folded<typename Body::Bins::Reducer>(a, b); }

  RICCI_FN void add(Key key, const typename Table::Items& items) {
    if (key != Table::none && !table_.add(key, items)) ++misses_;
  }

  /// Every thread of the warp must call this.
  RICCI_FN void make(Update (&updates)[lanes]) {
    if constexpr (Body::slot_bins > 1) {
      add(updates[0].key, {updates[0].item, updates[1].item, updates[2].item, updates[3].item});
    } else {
      if (body_.schedule.table.copy_bits < 5) merge_runs(updates);
      RICCI_UNROLL
      for (int lane = 0; lane < lanes; ++lane) add(updates[lane].key, {updates[lane].item});
    }
  }

  /// If several of the warp's threads end in the bin that their neighbours do, merges each run into one update.
  RICCI_FN static void merge_runs(Update (&updates)[lanes]) {
    Update& last = updates[lanes - 1];
    const u32 continues = ballot(shuffle(last.key, lane_number() - 1) == last.key) & ~1U;
    if (count_bits(continues) < 4) return;
    RICCI_UNROLL
    for (int lane = 1; lane < lanes; ++lane) {
      if (updates[lane].key != updates[lane - 1].key) continue;
      updates[lane].item = merged(updates[lane - 1].item, updates[lane].item);
      updates[lane - 1].key = Table::none;
    }
    const u32 after = continues >> lane_number() >> 1;
    const int followers = lowest_bit(~after);
    RICCI_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const Item later = shuffle(last.item, lane_number() + distance);
      if (distance <= followers) last.item = merged(last.item, later);
    }
    if ((continues >> lane_number() & 1) != 0) last.key = Table::none;
  }

  const Body& body_;
  Table table_;
  int misses_ = 0;
};

template <class Body>
RICCI_FN void run(const Body& body) {
  Block<Body>(body).run();
}

}  // namespace ricci::kernel::scatter
