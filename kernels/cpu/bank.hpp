#pragma once

#include "kernels/common/reducers.hpp"
#include "kernels/cpu/runs.hpp"

namespace ricci::kernel {

/// `N` reducers with each of their fields in an array of its own, so that a loop over them becomes vector instructions.
template <class Reducer, int N>
struct Bank {
  decltype(Reducer::value) values[N];
  RICCI_FN Reducer get(i64 k) const { return {values[k]}; }
  RICCI_FN void set(i64 k, const Reducer& total) { values[k] = total.value; }
};

template <class T, bool Largest, int N>
struct Bank<reducers::Extreme<T, Largest>, N> {
  T values[N];
  i64 positions[N];
  RICCI_FN reducers::Extreme<T, Largest> get(i64 k) const { return {values[k], positions[k]}; }
  RICCI_FN void set(i64 k, const reducers::Extreme<T, Largest>& total) {
    values[k] = total.value;
    positions[k] = total.position;
  }
};

template <class T, int N>
struct Bank<reducers::logsumexp<T>, N> {
  T peaks[N];
  T scales[N];
  RICCI_FN reducers::logsumexp<T> get(i64 k) const { return {peaks[k], scales[k]}; }
  RICCI_FN void set(i64 k, const reducers::logsumexp<T>& total) {
    peaks[k] = total.peak;
    scales[k] = total.scale;
  }
};

template <class Reducer, int N>
RICCI_FN void empty(Bank<Reducer, N>& bank, i64 count = N) {
  for (i64 k = 0; k < count; ++k) bank.set(k, Reducer::none());
}

/// Calls `run(deliver)`, and adds what that delivers to the `k`th reducer.
template <class Reducer, int N, class Run>
RICCI_FN void add_to(Bank<Reducer, N>& bank, i64 k, i64 position, Run run) {
  Reducer total = bank.get(k);
  run([&](auto... item) RICCI_INLINE { total.add(item..., position); });
  bank.set(k, total);
}

/// Merges the first `2 * Half` reducers, a power of two.
template <int Half, class Reducer, int N>
RICCI_FN Reducer merged(Bank<Reducer, N>& bank) {
  if constexpr (Half == 0) {
    return bank.get(0);
  } else {
    RICCI_LANES
    for (int k = 0; k < Half; ++k) {
      Reducer total = bank.get(k);
      total.merge(bank.get(k + Half));
      bank.set(k, total);
    }
    return merged<Half / 2>(bank);
  }
}

/// The total of inner points `[begin, end)` of one output, which are dealt out to `Body::lanes` vector lanes.
/// `run(at, deliver)` delivers a point's item.
template <class Reducer, class Body, class Run>
RICCI_FN Reducer total_along(const Body& body, const typename Body::Point& output, i64 begin, i64 end, Run run) {
  constexpr int lanes = Body::lanes;
  constexpr int last = Body::rank - 1;
  Bank<Reducer, lanes> bank;
  empty(bank);
  const auto add_run = [&](const auto& first, i64 /*position*/, i64 length) RICCI_INLINE {
    const auto add = [&](i64 done, i64 k) RICCI_INLINE {
      const auto at = moved<last>(first, done + k);
      add_to(bank, k, at[last], [&](auto deliver) RICCI_INLINE { run(at, deliver); });
    };
    i64 done = 0;
    for (; done + lanes <= length; done += lanes) {
      RICCI_LANES
      for (i64 k = 0; k < lanes; ++k) add(done, k);
    }
    RICCI_LANES
    for (i64 k = 0; k < length - done; ++k) add(done, k);
  };
  for_each_run<Body::outer_rank, Body::rank>(body, output, begin, end, end, add_run);
  return merged<lanes / 2>(bank);
}

}  // namespace ricci::kernel
