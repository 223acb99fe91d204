#pragma once

#include "kernels/common/map.hpp"

// A thread takes `Body::packs` packs: a block's width apart, or with `Body::stacked`, from consecutive rows. Stacked
// packs share the loads of a stencil, and turn an input that lies crosswise in registers. For that, a warp covers eight
// packs of each of four stacks, and `Body::band_stacks` stacks go together, so that accesses coalesce in both
// directions.

namespace ricci::kernel::map {

using Schedule = GpuSchedule;

/// The first point of a pack, or of a stack.
template <class Body>
RICCI_FN typename Body::Point corner(const Body& body, typename Body::Index number) {
  using Index = typename Body::Index;
  constexpr int last = Body::rank - 1;
  auto rest = Wrapping<Index>(number);
  const auto take = [&](i64 extent) {
    const auto digit = Index(rest % Wrapping<Index>(extent));
    rest /= Wrapping<Index>(extent);
    return digit;
  };
  typename Body::Point at{};
  if constexpr (Body::stacked) {
    constexpr int across = Body::band_stacks > 1 ? run_packs : 1;
    const Index pack = take(across);
    const Index stack = take(Body::band_stacks);
    at[last] = take(body.schedule.row_packs) * across + pack;
    at[last - 1] = ((last > 1 ? take(body.schedule.bands) : Index(rest)) * Body::band_stacks + stack) * Body::packs;
    locate<0, last - 1>(body, Index(rest), at);
  } else {
    at[last] = last > 0 ? take(body.schedule.row_packs) : number;
    locate<0, last>(body, Index(rest), at);
  }
  at[last] = at[last] * Body::lanes - (Body::shifted ? Index(body.schedule.shift) : 0);
  return at;
}

template <class Body>
RICCI_FN void run_whole(const Body& body, const typename Body::Point (&points)[Body::packs]) {
  constexpr int last = Body::rank - 1;
  typename Body::template Inputs<Body::lanes> inputs[Body::packs];
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) inputs[k] = body.template fetch<Body::lanes>(points[k]);
  Body::each_staged([&]<class Access>(Access) {
    RICCI_UNROLL
    for (int lane = 0; lane < Body::lanes; ++lane) {
      const auto column = read_lanes<Body::packs, 1, Access::aligned_across>(
          Access::address(body, moved<last>(points[0], lane)), 1, Body::packs);
      RICCI_UNROLL
      for (int k = 0; k < Body::packs; ++k) Access::of(inputs[k])[lane] = column[k];
    }
  });
  Pack<typename Body::Value, Body::lanes> values[Body::packs];
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    RICCI_UNROLL
    for (int lane = 0; lane < Body::lanes; ++lane) {
      const auto at = Body::shifted ? moved<last>(points[k], lane) : in_lane<last, Body>(points[k], lane);
      values[k][lane] = body.value(at, inputs[k], lane);
    }
  }
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) body.store(points[k], values[k]);
}

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  constexpr int last = Body::rank - 1;
  const Index first = Index(block_number()) * (Body::threads * (Body::stacked ? 1 : Body::packs)) + thread_number();
  // Finds the pack, and says whether it exists.
  const auto find = [&](int k, typename Body::Point& at) {
    const Index number = Body::stacked ? first : first + k * Body::threads;
    at = corner(body, number);
    if constexpr (Body::stacked) {
      if ((at[last - 1] += k) >= Index(body.extent[last - 1])) return false;
    }
    return number < Index(body.schedule.count);
  };

  typename Body::Point points[Body::packs];
  bool whole = true;
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    whole &= find(k, points[k]);
    whole &= (points[k][last] >= 0) & (points[k][last] + Body::lanes <= Index(body.extent[last]));
    whole &= is_inside(body, points[k]) & is_inside(body, moved<last>(points[k], Body::lanes - 1));
  }
  if (whole) return run_whole(body, points);
  RICCI_NO_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    typename Body::Point at;
    if (!find(k, at)) return;
    const Index end = lesser(at[last] + Body::lanes, Index(body.extent[last]));
    RICCI_NO_UNROLL
    for (at[last] = at[last] < 0 ? 0 : at[last]; at[last] < end; ++at[last]) run_anywhere(body, at);
  }
}

}  // namespace ricci::kernel::map
