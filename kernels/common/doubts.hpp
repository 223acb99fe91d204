#pragma once

#include "kernels/common/algebra.hpp"
#include "kernels/common/points.hpp"
#include "kernels/common/sinks.hpp"

namespace ricci::kernel::scan {

/// Whether a value may be what underflow has left, which the loop and a summary do not round alike.
template <class T>
RICCI_FN bool is_faint(T value) {
  if constexpr (Integer<T>) {
    return false;
  } else {
    return op::abs(value) < (is_same<T, f32> || is_same<T, c64> ? 0x1p-100 : 0x1p-960);
  }
}

/// Runs a row's doubted tiles again in order, each with those after it, until the state is the one that the scan has
/// given the next tile. `entering(tile)` is that one, and `walk(tile, state)` takes a tile's steps. Each tile has the
/// totals of this many `parts`.
template <class Body, class IsDoubted, class Entering, class Walk>
RICCI_FN void run_doubted_tiles(const Body& body, typename Body::Point at, i64 tiles, i64 parts, IsDoubted is_doubted,
                                Entering entering, Walk walk) {
  typename Body::template State<1> state;
  const auto holds_anywhere = [&](i64 tile, auto test) {
    const auto given = Body::Algebra::narrow(entering(tile));
    bool holds = false;
    for (int k = 0; k < Body::order; ++k) holds = holds || test(given[k], k);
    return holds;
  };
  const auto is_suspect = [&](auto given, int /*k*/) { return is_faint(given); };
  const auto differs = [&](auto given, int k) { return !is_near(state.get(0)[k], given, 16); };
  for (i64 tile = 0, done = 0; tile < tiles; done = tile) {
    while (tile < tiles && !is_doubted(tile)) ++tile;
    if (tile == tiles) return;
    const i64 doubted = tile;
    while (tile > done && holds_anywhere(tile, is_suspect)) --tile;
    if (tile == 0) body.enter(at, state, 0);
    if (tile > done) state.set(0, Body::Algebra::narrow(entering(tile)));
    do {
      walk(tile, state);
      if constexpr (HasTotals<Body>) {
        for (i64 part = 0; part < parts; ++part) {
          body.store_totals(moved<Body::rank - 1>(at, tile * parts + part),
                            part == 0 ? Body::totals_of(state, 0) : Body::Totals::none());
        }
      }
    } while (++tile < tiles && (tile <= doubted || holds_anywhere(tile, differs)));
  }
}

}  // namespace ricci::kernel::scan
