#pragma once

#include "kernels/common/updates.hpp"
#include "kernels/cpu/runs.hpp"

namespace ricci::kernel {

inline constexpr int batch = 256;

/// Runs a share of the points, a batch at a time, and records their faults. Calls `take(k, run)` for the `k`th of a
/// batch, in which `run(deliver)` runs it; these calls must be independent. Then calls `after(first, length,
/// prefetch)`, which can keep memory busy as it works by calling `prefetch(k)`.
template <class Body, class Take, class After>
RICCI_FN void for_each_batch(const Body& body, Share share, Take take, After after) {
  const auto run_batch = [&](const auto& first, i64 /*position*/, i64 length) RICCI_INLINE {
    const auto fixed = body.template fetch<1>(first);
    int failed = 0;
    RICCI_INDEPENDENT
    for (int k = 0; k < int(length); ++k) {
      const auto at = moved<Body::rank - 1>(first, k);
      take(k,
           [&](auto deliver) RICCI_INLINE { body.run(at, body.fetch_moving(at, fixed), 0, quick(deliver, failed)); });
    }
    after(first, int(length), [&](int k) RICCI_INLINE { body.prefetch(moved<Body::rank - 1>(first, 2 * batch + k)); });
    for (int k = 0; failed != 0 && k < length; ++k) {
      const auto at = moved<Body::rank - 1>(first, k);
      body.run(at, body.template fetch<1>(at), 0, Careful{});
    }
  };
  for_each_run<0, Body::rank>(body, {}, share.begin, share.end, batch, run_batch);
}

}  // namespace ricci::kernel
