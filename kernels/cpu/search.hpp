#pragma once

#include "kernels/common/sequence.hpp"
#include "kernels/cpu/transpose.hpp"

// Many searches by halving of one table, whose condition compares an item with a query. `Body::take` gives the items in
// phase 1 and the queries in phase 2.
//
// On any table, halving is monotonic in the query. So queries that are in order end between the first one's place and
// the last one's, and only the items between those matter. If these are in order too, a place is a count, and the two
// are merged. Otherwise a group of queries takes its steps together, so that their reads overlap.

namespace ricci::kernel::search {

template <class Body>
class Searches {
 public:
  using Item = typename Body::Item;
  static constexpr i64 chunk = 1024;      ///< of queries
  static constexpr i64 room = 8 * chunk;  ///< for the items that are merged with them
  static constexpr int group = 16;

  RICCI_FN Searches(const Body& body, const typename Body::Point& row) : body_(body), row_(row) {}

  RICCI_FN void run(i64 first, i64 count) {
    RICCI_INDEPENDENT
    for (i64 k = 0; k < count; ++k) queries_[k] = value<2>(first + k);
    for (i64 k = count; k < count + group; ++k) queries_[k] = queries_[count - 1];
    if (!is_in_order(queries_, count) || !merge(count)) {
      for (i64 k = 0; k < count; k += group) halve<group>(queries_ + k, places_ + k);
    }
    RICCI_INDEPENDENT
    for (i64 k = 0; k < count; ++k) body_.take(Phase<0>{}, row_, Streamed<bool>{first + k, places_[k]});
  }

 private:
  /// Whether the condition holds for the least items.
  static constexpr bool rises = Body::item_is_left != Body::is_negated;

  template <int Number>
  RICCI_FN Item value(i64 position) const {
    return body_.take(Phase<Number>{}, row_, Streamed<bool>{position});
  }

  RICCI_FN static bool holds(Item item, Item query) {
    const Item left = Body::item_is_left ? item : query;
    const Item right = Body::item_is_left ? query : item;
    return (Body::is_strict ? left < right : left <= right) != Body::is_negated;
  }

  /// The same where there is no NaN, for each lane.
  template <class Vector>
  RICCI_FN static auto holds_in_lanes(Item item, Vector queries) {
    if constexpr (Body::is_strict != Body::is_negated)
      return rises ? item < queries : item > queries;
    else
      return rises ? item <= queries : item >= queries;
  }

  /// False for any NaN. The last value must stand once more after the end.
  RICCI_FN static bool is_in_order(const Item* values, i64 count) {
    Wrapping<Item> flaws = 0;
    for (i64 k = 0; k < count; ++k) flaws |= (rises ? values[k] <= values[k + 1] : values[k] >= values[k + 1]) ? 0 : 1;
    return flaws == 0;
  }

  template <int N>
  RICCI_FN void halve(const Item* queries, i64* places) const {
    const u64 length = body_.schedule.items;
    u64 passed[N] = {};
    u64 left[N];
    for (u64& own : left) own = length;
    for (u64 most = length; most > 1; most /= 2) {
      RICCI_LANES
      for (int k = 0; k < N; ++k) {
        const u64 step = holds(value<1>(i64(passed[k] + left[k] / 2)), queries[k]) ? 1 : 0;
        passed[k] += (left[k] / 2 + 1) & -step;
        left[k] = (left[k] - step) / 2;
      }
    }
    RICCI_LANES
    for (int k = 0; k < N; ++k)
      places[k] = i64(passed[k] + (holds(value<1>(i64(lesser(passed[k], length - 1))), queries[k]) ? left[k] : 0));
  }

  /// Returns false if the items in question are too many, or not in order.
  RICCI_FN bool merge(i64 count) {
    constexpr int lanes = square * 4 / sizeof(Item);
    constexpr int stride = 8;
    using Vector = typename Block<Item, lanes>::Vector;
    const Item ends[2] = {queries_[0], queries_[count - 1]};
    i64 bounds[2];
    halve<2>(ends, bounds);
    const i64 length = bounds[1] - bounds[0];
    if (length > room) return false;
    Item items[room + stride];
    RICCI_INDEPENDENT
    for (i64 k = 0; k < length; ++k) items[k] = value<1>(bounds[0] + k);
    for (int k = 0; k < stride; ++k) items[length + k] = length > 0 ? items[length - 1] : Item{};
    if (!is_in_order(items, length)) return false;

    for (i64 k = 0, start = 0; k < count; k += group) {
      Vector queries[group / lanes];
      __builtin_memcpy(queries, queries_ + k, sizeof queries);
      decltype(holds_in_lanes(Item{}, Vector{})) counts[group / lanes] = {};
      i64 next = start;
      do {
        RICCI_UNROLL_SHORT
        for (int step = 0; step < stride; ++step, ++next) {
          RICCI_UNROLL_SHORT
          for (int part = 0; part < group / lanes; ++part) counts[part] -= holds_in_lanes(items[next], queries[part]);
        }
      } while (next < length && holds(items[next - 1], queries_[k + group - 1]));
      const auto all = bit_cast<Pack<Wrapping<Item>, group>>(counts);
      RICCI_LANES
      for (int lane = 0; lane < group; ++lane) places_[k + lane] = bounds[0] + lesser(start + i64(all[lane]), length);
      start = places_[k + group - 1] - bounds[0];
    }
    return true;
  }

  const Body& body_;
  typename Body::Point row_;
  Item queries_[chunk + group];
  i64 places_[chunk + group];
};

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const Schedule& schedule = body.schedule;
  constexpr i64 chunk = Searches<Body>::chunk;
  const i64 queries = row_items(body);
  const i64 end = lesser((task + 1) * schedule.grain, count_points<0, Body::outer_rank>(body) * queries);
  for (i64 number = task * schedule.grain; number < end;) {
    const i64 count = lesser(lesser(chunk, end - number), queries - number % queries);
    Searches<Body>(body, row_at(body, number / queries)).run(number % queries, count);
    number += count;
  }
}

}  // namespace ricci::kernel::search
