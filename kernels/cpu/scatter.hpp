#pragma once

#include "kernels/cpu/runs.hpp"

// Each task adds its share of the updates into bins of its own.

namespace ricci::kernel::scatter {

struct Schedule {
  void* totals;  ///< by task, then by bin
  i64 bins;
  i64 grain;
};

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  using Total = typename Body::Total;
  Total* const bins = static_cast<Total*>(body.schedule.totals) + task * body.schedule.bins;
  for (i64 bin = 0; bin < body.schedule.bins; ++bin) bins[bin] = {};
  const auto [begin, end] = share_of(body, task, body.schedule.grain);
  for_each_point<0, Body::rank>(body, {}, begin, end, [&](const auto& at, i64 /*position*/) RICCI_INLINE {
    body.run(at, body.template fetch<1>(at), 0,
             [&](i64 bin, Total item) RICCI_INLINE { bins[bin] = op::add(bins[bin], item); });
  });
}

}  // namespace ricci::kernel::scatter
