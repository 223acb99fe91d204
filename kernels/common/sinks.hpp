#pragma once

#include "kernels/common/types.hpp"

// A skeleton deals in one `Body::Value` and one `Body::Reducer`. Where it feeds several sinks, those are tuples: pairs
// whose second part is all the rest. A tuple of one is the thing itself.

namespace ricci::kernel {

template <class First, class Rest>
struct Pair {
  First first;
  Rest rest;
};

/// Before an item, sends it past one reducer of a tuple.
struct Skip {};

/// A tuple of reducers, which is one itself.
template <class First, class Rest>
struct Reducers {
  First first;
  Rest rest;

  RICCI_FN static Reducers none() { return {First::none(), Rest::none()}; }
  template <class... Item>
  RICCI_FN void add(Item... item) {
    first.add(item...);
  }
  template <class... Item>
  RICCI_FN void add(Skip /*skip*/, Item... item) {
    rest.add(item...);
  }
  RICCI_FN void merge(const Reducers& other) {
    first.merge(other.first);
    rest.merge(other.rest);
  }
  RICCI_FN auto result() const {
    return Pair<decltype(first.result()), decltype(rest.result())>{first.result(), rest.result()};
  }
};

/// A reduction may also store an element beside each item, which `run` leaves in its `Outputs`.
template <class Body>
concept StoresItems = requires {
  typename Body::template Outputs<1>;
};

/// A scan may have totals beside its state. Each part of a row has its own, which `store_totals` takes with the part's
/// number as the time.
template <class Body>
concept HasTotals = requires {
  typename Body::Totals;
};

/// One store's lanes, which `part` picks from each lane's tuple.
template <class T, class Value, int N, class Part>
RICCI_FN Pack<T, N> lanes_of(const Pack<Value, N>& values, Part part) {
  Pack<T, N> lanes;
  RICCI_UNROLL
  for (int k = 0; k < N; ++k) lanes[k] = part(values[k]);
  return lanes;
}

}  // namespace ricci::kernel
