#pragma once

#include "kernels/common/keys.hpp"
#include "kernels/common/points.hpp"

// The skeletons of sequences have a row at each outer point, with its items along the one inner dimension. `Body::run`
// delivers an item if it passes the filter. `Body::take` stores what follows from the sequence, and asks its argument
// for `position()`, `item(position)`, `origin(position)` and `length()`.

namespace ricci::kernel {

template <class Body>
RICCI_FN typename Body::Point row_at(const Body& body, i64 number) {
  typename Body::Point at{};
  locate<0, Body::outer_rank>(body, typename Body::Index(number), at);
  return at;
}

template <class Body>
RICCI_FN typename Body::Index row_items(const Body& body) {
  return typename Body::Index(body.extent[Body::rank - 1]);
}

/// Calls `use(item)` if the item at this position passes the filter.
template <class Body, class Use>
RICCI_FN void with_item(const Body& body, const typename Body::Point& row, typename Body::Index position, Use use) {
  const auto at = moved<Body::rank - 1>(row, position);
  body.run(at, body.template fetch<1>(at), 0, use);
}

/// For a `take` that is called once for each item of the sequence, and reads only that one.
template <class T>
struct Streamed {
  i64 place;
  i64 from;
  T value;

  RICCI_FN i64 position() const { return place; }
  RICCI_FN i64 origin(i64 /*position*/) const { return from; }
  RICCI_FN T item(i64 /*position*/) const { return value; }
};

}  // namespace ricci::kernel
