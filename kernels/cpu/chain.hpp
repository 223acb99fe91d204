#pragma once

#include "kernels/cpu/runs.hpp"

// A first-order recurrence in order, with its state in a register. Time is the last dimension.

namespace ricci::kernel::chain {

struct Schedule {
  i64 grain;
};

/// Steps `[begin, end)` of one row, from the state before them. Returns the state after them.
template <class Body>
RICCI_FN typename Body::Value run_steps(const Body& body, typename Body::Point at, i64 begin, i64 end,
                                        typename Body::Value state) {
  i64& time = at[Body::rank - 1];
  time = begin;
  if (time == 0) {
    body.template store<1>(at, {state = body.first(at)});
    ++time;
  }
  for (; time < end; ++time) body.template store<1>(at, {state = body.step(at, body.template fetch<1>(at), 0, state)});
  return state;
}

template <class Body>
RICCI_FN void run_rows(const Body& body, Share rows) {
  constexpr int time = Body::rank - 1;
  if constexpr (Body::lane_dim < time) {
    for_each_run<0, time>(
        body, {}, rows.begin, rows.end, strip, [&](const auto& first, i64 /*position*/, i64 length) RICCI_INLINE {
          typename Body::Value states[strip];
          for (i64 k = 0; k < length; ++k) states[k] = run_steps(body, moved<Body::lane_dim>(first, k), 0, 1, {});
          for (i64 step = 1; step < body.extent[time]; ++step) {
            RICCI_INDEPENDENT
            for (i64 k = 0; k < length; ++k) {
              const auto at = moved<time>(moved<Body::lane_dim>(first, k), step);
              body.template store<1>(at, {states[k] = body.step(at, body.template fetch<1>(at), 0, states[k])});
            }
          }
        });
  } else {
    for_each_point<0, time>(body, {}, rows.begin, rows.end, [&](const auto& at, i64 /*position*/) RICCI_INLINE {
      run_steps(body, at, 0, body.extent[time], {});
    });
  }
}

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  run_rows(body, share_of(body, task, body.schedule.grain));
}

}  // namespace ricci::kernel::chain
