#pragma once

#include "kernels/cpu/runs.hpp"

// A task takes `grain` outputs and one part of their items. With several parts, `finish` merges them in order.

namespace ricci::kernel::reduce {

struct Schedule {
  i64 grain;
  i64 parts;
  i64 part_items;
  void* partials;  ///< by part, then by output
};

template <class Body>
RICCI_FN void add_item(const Body& body, const typename Body::Point& at, typename Body::Reducer& total) {
  body.run(at, body.template fetch<1>(at), 0,
           [&](typename Body::Item item) RICCI_INLINE { total.add(item, at[Body::rank - 1]); });
}

/// One output, whose items are dealt out to vector lanes.
template <class Body>
RICCI_FN typename Body::Reducer along(const Body& body, const typename Body::Point& output, i64 begin, i64 end) {
  constexpr int lanes = Body::lanes;
  typename Body::Reducer totals[lanes];
  for (auto& total : totals) total = Body::Reducer::none();
  for_each_run<Body::outer_rank, Body::rank>(body, output, begin, end, end,
                                             [&](const auto& first, i64 /*position*/, i64 length) RICCI_INLINE {
                                               i64 done = 0;
                                               for (; done + lanes <= length; done += lanes) {
                                                 RICCI_INDEPENDENT
                                                 for (int k = 0; k < lanes; ++k)
                                                   add_item(body, moved<Body::lane_dim>(first, done + k), totals[k]);
                                               }
                                               for (int k = 0; k < length - done; ++k)
                                                 add_item(body, moved<Body::lane_dim>(first, done + k), totals[k]);
                                             });
  for (int half = lanes / 2; half > 0; half /= 2) {
    for (int k = 0; k < half; ++k) totals[k].merge(totals[k + half]);
  }
  return totals[0];
}

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  using Reducer = typename Body::Reducer;
  constexpr int outer = Body::outer_rank;
  const Schedule& schedule = body.schedule;
  const i64 part = task % schedule.parts;
  const auto [begin, end] = share_of(body, task / schedule.parts, schedule.grain);
  const i64 first_item = part * schedule.part_items;
  const i64 end_item = lesser(first_item + schedule.part_items, count_points<outer, Body::rank>(body));
  const auto put = [&](const auto& at, i64 output, const Reducer& total) RICCI_INLINE {
    if (schedule.parts == 1) return body.template store<1>(at, {body.finish(at, total.result())});
    static_cast<Reducer*>(schedule.partials)[part * count_points<0, outer>(body) + output] = total;
  };

  if constexpr (Body::lane_dim < outer) {
    for_each_run<0, outer>(body, {}, begin, end, strip, [&](const auto& first, i64 output, i64 length) RICCI_INLINE {
      Reducer totals[strip];
      for (i64 k = 0; k < length; ++k) totals[k] = Reducer::none();
      for_each_point<outer, Body::rank>(body, first, first_item, end_item,
                                        [&](const auto& at, i64 /*position*/) RICCI_INLINE {
                                          RICCI_INDEPENDENT
                                          for (i64 k = 0; k < length; ++k)
                                            add_item(body, moved<Body::lane_dim>(at, k), totals[k]);
                                        });
      for (i64 k = 0; k < length; ++k) put(moved<Body::lane_dim>(first, k), output + k, totals[k]);
    });
  } else {
    for_each_point<0, outer>(body, {}, begin, end, [&](const auto& at, i64 output) RICCI_INLINE {
      put(at, output, along(body, at, first_item, end_item));
    });
  }
}

template <class Body>
RICCI_FN void finish(const Body body, i64 task) {
  const auto* const partials = static_cast<const typename Body::Reducer*>(body.schedule.partials);
  const i64 outputs = count_points<0, Body::outer_rank>(body);
  const auto [begin, end] = share_of(body, task, body.schedule.grain);
  for_each_point<0, Body::outer_rank>(body, {}, begin, end, [&](const auto& at, i64 output) RICCI_INLINE {
    auto total = partials[output];
    for (i64 part = 1; part < body.schedule.parts; ++part) total.merge(partials[part * outputs + output]);
    body.template store<1>(at, {body.finish(at, total.result())});
  });
}

}  // namespace ricci::kernel::reduce
