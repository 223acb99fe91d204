#pragma once

#include "kernels/cpu/runs.hpp"
#include "kernels/cpu/transpose.hpp"

// A map with inputs that lie crosswise. A task takes a tile of the last two dimensions, `Body::height` rows of
// `Body::width` points, and first turns those inputs in the cache.

namespace ricci::kernel::transposed_map {

/// Rows of a power of two would crowd the cache's sets.
template <class Body>
inline constexpr int pitch = Body::width + 16;

template <class Access, class Body, class T>
RICCI_FN void turn(const Body& body, const typename Body::Point& corner, int height, int width, T* turned) {
  constexpr int last = Body::rank - 1;
  const auto source = [&](int row, int column)
                          RICCI_INLINE { return Access::address(body, moved<last>(corner, column)) + row; };
  const int tall = height / square * square;
  const int wide = width / square * square;
  for (int column = 0; column < wide; column += square) {
    for (int row = 0; row < tall; row += square) {
      Pack<T, square> packs[square];
      RICCI_UNROLL_SHORT
      for (int k = 0; k < square; ++k) {
        prefetch_line(source(row, column + square + k));
        RICCI_LANES
        for (int lane = 0; lane < square; ++lane) packs[k][lane] = read(source(row, column + k) + lane);
      }
      transpose([&](int k) RICCI_INLINE -> auto& { return packs[k]; });
      RICCI_UNROLL_SHORT
      for (int k = 0; k < square; ++k)
        __builtin_memcpy(turned + (row + k) * pitch<Body> + column, &packs[k], sizeof packs[k]);
    }
  }
  for (int column = 0; column < width; ++column) {
    RICCI_NO_UNROLL
    for (int row = column < wide ? tall : 0; row < height; ++row)
      turned[row * pitch<Body> + column] = read(source(row, column));
  }
}

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  constexpr int last = Body::rank - 1;
  typename Body::Point corner{};
  corner[last] = task % body.schedule.across * Body::width;
  corner[last - 1] = task / body.schedule.across % body.schedule.down * Body::height;
  locate<0, last - 1>(body, task / body.schedule.across / body.schedule.down, corner);
  const int height = int(lesser<i64>(Body::height, body.extent[last - 1] - corner[last - 1]));
  const int width = int(lesser<i64>(Body::width, body.extent[last] - corner[last]));

  typename Body::template Staged<Body::height * pitch<Body>> turned;
  Body::each_staged([&]<class Access>(Access) { turn<Access>(body, corner, height, width, Access::of(turned).items); });
  for (int row = 0; row < height; ++row) {
    // A tile's rows are too short for the processor to see them coming.
    for (int k = 0; k < width; k += 16) body.prefetch(moved<last>(moved<last - 1>(corner, row + 4), k));
    RICCI_INDEPENDENT
    for (i64 k = 0; k < width; ++k) {
      const auto at = moved<last>(moved<last - 1>(corner, row), k);
      auto in = body.template fetch<1>(at);
      Body::each_staged([&]<class Access>(Access)
                            RICCI_INLINE { Access::of(in)[0] = Access::of(turned).items[row * pitch<Body> + k]; });
      body.template store<1>(at, {body.value(at, in, 0)});
    }
  }
}

}  // namespace ricci::kernel::transposed_map
