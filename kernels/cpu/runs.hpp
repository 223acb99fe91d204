#pragma once

#include "kernels/common/points.hpp"

#define RICCI_INLINE __attribute__((always_inline))

namespace ricci::kernel {

/// The most outputs that advance side by side.
inline constexpr i64 strip = 512;

/// Calls `visit(at, position, length)` for the stretches of at most `longest` points, along dimension `To - 1`, that
/// make up points `[begin, end)` of dimensions `[From, To)`.
template <int From, int To, class Body, class Visit>
RICCI_FN void for_each_run(const Body& body, typename Body::Point at, i64 begin, i64 end, i64 longest, Visit visit) {
  if constexpr (From == To) {
    visit(at, 0, 1);
  } else {
    locate<From, To>(body, begin, at);
    while (begin < end) {
      const i64 length = lesser(lesser(end - begin, longest), body.extent[To - 1] - at[To - 1]);
      visit(at, begin, length);
      if ((begin ^ (begin + length)) >= poll_period) poll();
      begin += length;
      at[To - 1] += length;
      for (int dim = To - 1; dim > From; --dim) {
        if (at[dim] < body.extent[dim]) break;
        at[dim] = 0;
        ++at[dim - 1];
      }
    }
  }
}

/// Calls `visit(at, position)` for points `[begin, end)` of dimensions `[From, To)`, in order.
template <int From, int To, class Body, class Visit>
RICCI_FN void for_each_point(const Body& body, const typename Body::Point& start, i64 begin, i64 end, Visit visit) {
  for_each_run<From, To>(body, start, begin, end, poll_period,
                         [&](const auto& at, i64 position, i64 length) RICCI_INLINE {
                           for (i64 k = 0; k < length; ++k) visit(moved<(To > 0 ? To - 1 : 0)>(at, k), position + k);
                         });
}

/// The outer points of a task, when each has `grain` of them.
struct Share {
  i64 begin;
  i64 end;
};

template <class Body>
RICCI_FN Share share_of(const Body& body, i64 task, i64 grain) {
  return {task * grain, lesser((task + 1) * grain, count_points<0, Body::outer_rank>(body))};
}

}  // namespace ricci::kernel
