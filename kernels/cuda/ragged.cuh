#pragma once

#include "kernels/common/ragged.hpp"
#include "kernels/cuda/warp.cuh"

// A chunk takes a warp. Every thread of the warp must call these.

namespace ricci::kernel::ragged {

/// Each lane gets it.
template <class Body>
RICCI_FN typename Body::Reducer chunk_total(const Body& body, const typename Body::Point& at, i64 items, i64 chunk) {
  const i64 length = chunks_of(body.schedule, items).length;
  const i64 begin = chunk * length;
  auto total = total_of(body, at, begin + lane_number(), begin + lesser(length, items - begin), warp_size);
  merge_lanes(total, warp_size);
  return shuffle(total, 0);
}

template <class Body>
RICCI_FN void run_long(const Body& body, i64 output, i64 items) {
  const i64 chunks = items <= body.schedule.chunk_items ? 1 : chunks_of(body.schedule, items).count;
  if (chunks > 1) {
    const i64 first = shuffle(lane_number() == 0 ? i64(atomic_add(body.schedule.queued, u64(chunks))) : 0, 0);
    if (fill_entries(body, first, output, items, lane_number(), warp_size)) return;
  }
  typename Body::Point at{};
  locate<0, Body::rank>(body, typename Body::Index(output), at);
  auto total = Body::Reducer::none();
  for (i64 chunk = 0; chunk < chunks; ++chunk) {
    const auto part = chunk_total(body, at, items, chunk);
    if (chunk % warp_size == lane_number()) total.merge(part);
  }
  if (chunks > 1) merge_lanes(total, warp_size);
  if (lane_number() == 0) store_total(body, at, total);
}

template <class Body>
RICCI_FN void run(const Body& body) {
  const int bits = bits_for(u32(body.schedule.share));
  const int member = thread_number() & ((1 << bits) - 1);
  const i64 output = (i64{block_number()} * Body::threads + thread_number()) >> bits;
  const bool exists = output < count_points<0, Body::rank>(body);
  typename Body::Point at{};
  locate<0, Body::rank>(body, typename Body::Index(output), at);
  const i64 items = exists ? body.value(at, body.template fetch<1>(at), 0) : 0;
  const bool is_long = items > body.schedule.short_items;
  auto total = total_of(body, at, member, is_long ? 0 : items, 1 << bits);
  merge_lanes(total, 1 << bits);
  if (exists && member == 0 && !is_long) store_total(body, at, total);
  for (u32 waiting = ballot(is_long && member == 0); waiting != 0; waiting &= waiting - 1)
    run_long(body, shuffle(output, lowest_bit(waiting)), shuffle(items, lowest_bit(waiting)));
}

template <class Body>
RICCI_FN void finish(const Body& body) {
  using Reducer = typename Body::Reducer;
  const Schedule& schedule = body.schedule;
  auto* const entries = static_cast<Entry<Reducer>*>(schedule.entries);
  const i64 end = lesser(i64(*schedule.queued), schedule.capacity);
  for (i64 k = block_number() + i64{warp_number()} * block_count(); k < end; k += schedule.finishers) {
    auto& entry = entries[k];
    if (entry.output < 0) continue;
    typename Body::Point at{};
    locate<0, Body::rank>(body, typename Body::Index(entry.output), at);
    const Reducer part = chunk_total(body, at, entry.items, k - entry.first);
    u64 done = 0;
    if (lane_number() == 0) {
      entry.total = part;
      fence();  // the total, before the count that announces it
      done = atomic_add(&entries[entry.first].done, u64{1}) + 1;
    }
    const i64 chunks = chunks_of(schedule, entry.items).count;
    if (i64(shuffle(done, 0)) < chunks) continue;
    fence();  // that count, before the reads of the other totals
    auto total = Reducer::none();
    for (i64 chunk = lane_number(); chunk < chunks; chunk += warp_size) {
      Words<Reducer> words;
      const auto* const source = reinterpret_cast<const u32*>(&entries[entry.first + chunk].total);
      for (int word = 0; word < int(sizeof words / 4); ++word) words[word] = load_relaxed(source + word);
      total.merge(from_words<Reducer>(words));
    }
    merge_lanes(total, warp_size);
    if (lane_number() == 0) store_total(body, at, total);
  }
}

}  // namespace ricci::kernel::ragged
