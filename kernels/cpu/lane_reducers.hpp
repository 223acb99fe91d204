#pragma once

#include "kernels/common/reducers.hpp"
#include "kernels/common/sinks.hpp"
#include "kernels/cpu/runs.hpp"

namespace ricci::kernel {

/// `N` reducers with each of their fields in an array of its own, so that a loop over them becomes vector instructions.
template <class Reducer, int N>
struct LaneReducers {
  decltype(Reducer::value) values[N];
  RICCI_FN Reducer get(i64 k) const { return {values[k]}; }
  RICCI_FN void set(i64 k, const Reducer& total) { values[k] = total.value; }
};

template <class T, bool Largest, int N>
struct LaneReducers<reducers::Extreme<T, Largest>, N> {
  T values[N];
  i64 positions[N];
  RICCI_FN reducers::Extreme<T, Largest> get(i64 k) const { return {values[k], positions[k]}; }
  RICCI_FN void set(i64 k, const reducers::Extreme<T, Largest>& total) {
    values[k] = total.value;
    positions[k] = total.position;
  }
};

template <class T, int N>
struct LaneReducers<reducers::logsumexp<T>, N> {
  T peaks[N];
  T scales[N];
  RICCI_FN reducers::logsumexp<T> get(i64 k) const { return {peaks[k], scales[k]}; }
  RICCI_FN void set(i64 k, const reducers::logsumexp<T>& total) {
    peaks[k] = total.peak;
    scales[k] = total.scale;
  }
};

template <class T, int N>
struct LaneReducers<reducers::scaled_prod<T>, N> {
  T values[N];
  i64 exponents[N];
  RICCI_FN reducers::scaled_prod<T> get(i64 k) const { return {values[k], exponents[k]}; }
  RICCI_FN void set(i64 k, const reducers::scaled_prod<T>& total) {
    values[k] = total.value;
    exponents[k] = total.exponent;
  }
};

template <class First, class Rest, int N>
struct LaneReducers<Reducers<First, Rest>, N> {
  LaneReducers<First, N> first;
  LaneReducers<Rest, N> rest;
  RICCI_FN Reducers<First, Rest> get(i64 k) const { return {first.get(k), rest.get(k)}; }
  RICCI_FN void set(i64 k, const Reducers<First, Rest>& total) {
    first.set(k, total.first);
    rest.set(k, total.rest);
  }
};

template <class Reducer, int N>
RICCI_FN void empty(LaneReducers<Reducer, N>& totals, i64 count = N) {
  for (i64 k = 0; k < count; ++k) totals.set(k, Reducer::none());
}

/// Calls `run(deliver)`, and adds what that delivers to the `k`th reducer.
template <class Reducer, int N, class Run>
RICCI_FN void add_to(LaneReducers<Reducer, N>& totals, i64 k, i64 position, Run run) {
  Reducer total = totals.get(k);
  run([&](auto... item) RICCI_INLINE { total.add(item..., position); });
  totals.set(k, total);
}

/// Merges the first `2 * Half` reducers, a power of two.
template <int Half, class Reducer, int N>
RICCI_FN Reducer merged(LaneReducers<Reducer, N>& totals) {
  if constexpr (Half == 0) {
    return totals.get(0);
  } else {
    RICCI_LANES
    for (int k = 0; k < Half; ++k) {
      Reducer total = totals.get(k);
      total.merge(totals.get(k + Half));
      totals.set(k, total);
    }
    return merged<Half / 2>(totals);
  }
}

/// The totals of inner points `[begin, end)` for each of `Count` outputs, whose reads are then in flight together.
/// The points are dealt out to `Body::lanes` vector lanes. `run(at, deliver)` delivers a point's item.
template <class Reducer, int Count, class Body, class Run>
RICCI_FN Lanes<Reducer, Count> totals_along(const Body& body, const Lanes<typename Body::Point, Count>& outputs,
                                            i64 begin, i64 end, Run run) {
  constexpr int last = Body::rank - 1;
  // Each loop over lanes becomes one vector operation, or a few, which leaves the totals in registers.
  constexpr int lanes = Body::lanes < Body::packs * 16 ? Body::lanes : Body::lanes / Body::packs;
  constexpr int vectors = Body::lanes / lanes;
  LaneReducers<Reducer, Body::lanes> held[Count];
  for (auto& totals : held) empty(totals);
  const auto add_run = [&](const auto& first, i64 /*position*/, i64 length) RICCI_INLINE {
    const auto add = [&](auto& totals, i64 slot, int output, i64 k) RICCI_INLINE {
      auto at = moved<last>(first, k);
      for (int dim = 0; dim < Body::outer_rank; ++dim) at[dim] = outputs[output][dim];
      add_to(totals, slot, at[last], [&](auto deliver) RICCI_INLINE { run(at, deliver); });
    };
    i64 done = 0;
    for (; done + Body::lanes <= length; done += Body::lanes) {
      RICCI_LANES
      for (i64 lane = 0; lane < lanes; ++lane) {
        RICCI_UNROLL_SHORT
        for (int k = 0; k < Count * vectors; ++k) {
          const i64 slot = k % vectors * lanes + lane;
          add(held[k / vectors], slot, k / vectors, done + slot);
        }
      }
    }
    RICCI_NO_UNROLL
    for (int output = 0; output < Count; ++output) {
      RICCI_LANES
      for (i64 k = 0; k < length - done; ++k) add(held[output], k, output, done + k);
    }
  };
  for_each_run<Body::outer_rank, Body::rank>(body, outputs[0], begin, end, 4 * poll_period * Body::lanes, add_run);
  Lanes<Reducer, Count> totals;
  RICCI_NO_UNROLL
  for (int output = 0; output < Count; ++output) totals[output] = merged<Body::lanes / 2>(held[output]);
  return totals;
}

}  // namespace ricci::kernel
