#pragma once

#include "kernels/common/sort.hpp"

namespace ricci::kernel::sort {

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const Chunk<Body> chunk{body.schedule, task};
  typename Chunk<Body>::Position counts[Chunk<Body>::digits] = {};
  for (i64 k = chunk.begin(); k < chunk.end(); ++k) ++counts[chunk.digit(chunk.key(k))];
  for (int digit = 0; digit < chunk.digits; ++digit) *chunk.count(digit) = counts[digit];
}

template <class Body>
RICCI_FN void finish(const Body body, i64 task) {
  const Chunk<Body> chunk{body.schedule, task};
  typename Chunk<Body>::Position places[Chunk<Body>::digits];
  for (int digit = 0; digit < chunk.digits; ++digit) places[digit] = chunk.start(digit);
  for (i64 k = chunk.begin(); k < chunk.end(); ++k)
    chunk.put(places[chunk.digit(chunk.key(k))]++, chunk.key(k), chunk.origin(k));
}

}  // namespace ricci::kernel::sort
