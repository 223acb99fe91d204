#pragma once

#include "kernels/cpu/lane_reducers.hpp"

// Several passes over each row, while it is in the cache. Each phase reduces, and later ones can use its result. The
// last gives the target's elements: a row of them with `Body::fills_rows`, and otherwise one. With
// `Body::sums_columns`, each task also has a part of some sums across its rows.

namespace ricci::kernel::rows {

using Schedule = Grain;

/// Only its type counts: that of the items of `Body::kept_pass`.
template <class Body>
RICCI_FN auto kept_item(typename Body::template Side0<1> side = {}) {
  if constexpr (Body::kept_pass >= 0) {
    return Body::kept_of(side);
  } else {
    return false;
  }
}

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const auto [begin, end] = share_of(body, task, body.schedule.grain);
  const i64 length = count_points<Body::outer_rank, Body::rank>(body);
  const auto for_each_sum = [&](const auto& at, auto use) RICCI_INLINE {
    if constexpr (Body::sums_columns)
      Body::each_sum([&](auto sum) RICCI_INLINE { use(sum, sum.address(body, at)[task * length]); });
  };
  if constexpr (Body::sums_columns) {
    for_each_point<Body::outer_rank, Body::rank>(body, {}, 0, length, [&](const auto& at, i64 /*position*/) {
      for_each_sum(at, [](auto sum, auto& total) { total = minus_zero<typename decltype(sum)::Element>(); });
    });
  }
  alignas(64) decltype(kept_item<Body>()) kept[Body::kept_pass >= 0 ? kept_items : 1];
  for_each_point<0, Body::outer_rank>(body, {}, begin, end, [&](const auto& row, i64 /*position*/) RICCI_INLINE {
    typename Body::template Side0<1> totals{};
    const auto pass = [&](auto phase, const auto& at, auto deliver) RICCI_INLINE {
      constexpr bool has_items = Body::fills_rows || phase.number < Body::LastPhase::number;
      if constexpr (Body::kept_pass >= 0 && phase.number > Body::kept_pass && has_items) {
        auto known = totals;
        Body::kept_of(known) = kept[at[Body::rank - 1]];
        body.pass(phase, at, body.template fetch<1>(at), 0, known, deliver);
      } else if constexpr (phase.number == Body::kept_pass) {
        body.pass(phase, at, body.template fetch<1>(at), 0, totals,
                  [&](auto item) RICCI_INLINE { deliver(kept[at[Body::rank - 1]] = item); });
      } else {
        body.pass(phase, at, body.template fetch<1>(at), 0, totals, deliver);
      }
    };
    Body::each_phase([&](auto phase) RICCI_INLINE {
      body.derive(phase, row, totals, totals);
      const auto run_point = [&](const auto& at, auto deliver) RICCI_INLINE { pass(phase, at, deliver); };
      Body::total_of(phase, totals) =
          totals_along<decltype(Body::none(phase)), 1>(body, {row}, 0, length, run_point)[0].result();
    });
    body.derive(typename Body::LastPhase{}, row, totals, totals);
    const auto put = [&](const auto& at) RICCI_INLINE {
      pass(typename Body::LastPhase{}, at, [&](auto... value) RICCI_INLINE {
        body.template store<1>(at, {typename Body::Value{value...}});
        if constexpr (Body::sums_columns) {
          typename Body::template Sums<1> sums;
          for_each_sum(at, [&](auto sum, const auto& total) RICCI_INLINE { sum.of(sums)[0] = total; });
          Body::add_to(sums, 0, {value...});
          for_each_sum(at, [&](auto sum, auto& total) RICCI_INLINE { total = sum.of(sums)[0]; });
        }
      });
    };
    if constexpr (!Body::fills_rows) return put(row);
    if constexpr (Body::concludes) body.conclude(row, totals);
    for_each_run<Body::outer_rank, Body::rank>(body, row, 0, length, 64 * poll_period,
                                               [&](const auto& first, i64 /*position*/, i64 count) RICCI_INLINE {
                                                 RICCI_INDEPENDENT
                                                 for (i64 k = 0; k < count; ++k) put(moved<Body::rank - 1>(first, k));
                                               });
  });
}

}  // namespace ricci::kernel::rows
