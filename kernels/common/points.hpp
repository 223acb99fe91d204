#pragma once

#include "kernels/common/types.hpp"

namespace ricci::kernel {

/// The number of points in dimensions `[From, To)`.
template <int From, int To, class Body>
RICCI_FN typename Body::Index count_points(const Body& body) {
  typename Body::Index count = 1;
  RICCI_UNROLL
  for (int dim = From; dim < To; ++dim) count *= typename Body::Index(body.extent[dim]);
  return count;
}

/// Sets dimensions `[From, To)` of `at` to their `position`th point, in row-major order.
template <int From, int To, class Body>
RICCI_FN void locate(const Body& body, typename Body::Index position, typename Body::Point& at) {
  using Index = typename Body::Index;
  auto rest = Wrapping<Index>(position);
  RICCI_UNROLL
  for (int dim = To - 1; dim > From; --dim) {
    const auto extent = Wrapping<Index>(body.extent[dim]);
    at[dim] = Index(rest % extent);
    rest /= extent;
  }
  if constexpr (To > From) at[From] = Index(rest);
}

/// `at`, moved along a dimension.
template <int Dim, class Point, class Index>
RICCI_FN Point moved(Point at, Index by) {
  at[Dim] += by;
  return at;
}

/// The same for a lane of a pack that starts at a multiple of the lanes. Only so does NVRTC see that neighbours draw
/// their random numbers from one block.
template <int Dim, class Body, class Point>
RICCI_FN Point in_lane(Point at, int lane) {
  (Body::draws && (Body::lanes & (Body::lanes - 1)) == 0) ? at[Dim] |= lane : at[Dim] += lane;
  return at;
}

}  // namespace ricci::kernel
