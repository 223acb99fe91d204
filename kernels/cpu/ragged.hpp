#pragma once

#include "kernels/common/ragged.hpp"
#include "kernels/cpu/runs.hpp"

namespace ricci::kernel::ragged {

template <class Body>
RICCI_FN typename Body::Reducer chunk_total(const Body& body, const typename Body::Point& at, i64 items, i64 chunk) {
  const i64 length = chunks_of(body.schedule, items).length;
  const auto now_and_then = [](i64 left) RICCI_INLINE {
    if (left % (16 * poll_period) < Body::packs) poll();
  };
  return total_of(body, at, chunk * length, chunk * length + lesser(length, items - chunk * length), 1, now_and_then);
}

template <class Body>
RICCI_APART void run_long(const Body body, const typename Body::Point at, i64 output, i64 items) {
  const i64 chunks = chunks_of(body.schedule, items).count;
  if (fill_entries(body, i64(atomic_add(body.schedule.queued, u64(chunks))), output, items, 0, 1)) return;
  auto total = Body::Reducer::none();
  for (i64 chunk = 0; chunk < chunks; ++chunk) total.merge(chunk_total(body, at, items, chunk));
  store_total(body, at, total);
}

/// Neighbouring outputs with one range go across the vector lanes. Returns false if any of them fails.
template <class Body>
RICCI_FN bool run_across(const Body& body, const typename Body::Point& first, int length, i64 items) {
  alignas(64) typename Body::Reducer totals[strip];
  for (int k = 0; k < length; ++k) totals[k] = Body::Reducer::none();
  int failed = 0;
  for (i64 item = 0; item < items && failed == 0; ++item) {
    RICCI_INDEPENDENT
    for (int k = 0; k < length; ++k) {
      const auto add = [&](auto... value) RICCI_INLINE { totals[k].add(value..., 0); };
      const bool overruns =
          body.items(Phase<0>{}, moved<Body::rank - 1>(first, k), {0, 0, 0, item}, quick(add, failed));
      failed |= int{overruns};
    }
    body.meter.count(length);
  }
  for (int k = 0; failed == 0 && k < length; ++k) store_total(body, moved<Body::rank - 1>(first, k), totals[k]);
  return failed == 0;
}

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const auto [begin, end] = share_of(body, task, body.schedule.share);
  const auto items_at = [&](const auto& at) RICCI_INLINE { return body.value(at, body.template fetch<1>(at), 0); };
  for_each_run<0, Body::rank>(body, {}, begin, end, strip, [&](const auto& first, i64 output, i64 length) RICCI_INLINE {
    if constexpr (Body::across) {
      if (run_across(body, first, int(length), items_at(first))) return;
    }
    for (i64 k = 0; k < length; ++k) {
      const auto at = moved<Body::rank - 1>(first, k);
      const i64 items = items_at(at);
      body.meter.count(items);
      items > body.schedule.chunk_items ? run_long(body, at, output + k, items)
                                        : store_total(body, at, total_of(body, at, 0, items, 1));
    }
  });
}

template <class Body>
RICCI_FN void finish(const Body body, i64 task) {
  const Schedule& schedule = body.schedule;
  auto* const entries = static_cast<Entry<typename Body::Reducer>*>(schedule.entries);
  for (i64 k = task; k < lesser(i64(*schedule.queued), schedule.capacity); k += schedule.finishers) {
    auto& entry = entries[k];
    if (entry.output < 0) continue;
    typename Body::Point at{};
    locate<0, Body::rank>(body, entry.output, at);
    entry.total = chunk_total(body, at, entry.items, k - entry.first);
    const i64 chunks = chunks_of(schedule, entry.items).count;
    if (i64(atomic_add(&entries[entry.first].done, u64{1})) + 1 < chunks) continue;
    auto total = Body::Reducer::none();
    for (i64 chunk = 0; chunk < chunks; ++chunk) total.merge(entries[entry.first + chunk].total);
    store_total(body, at, total);
  }
}

}  // namespace ricci::kernel::ragged
