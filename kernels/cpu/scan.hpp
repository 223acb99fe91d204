#pragma once

#include "kernels/common/affine.hpp"
#include "kernels/cpu/chain.hpp"
#include "kernels/cpu/transpose.hpp"

// An affine recurrence in one pass over memory. A tile that fits the cache is cut into a segment for each vector lane.
// The lanes summarise their segments side by side, learn the values that enter them, and replay the user's own step.
// Between those two passes, a tile takes its entering value from the tile before it, and hands on its own.

namespace ricci::kernel::scan {

struct alignas(64) Handoff {
  u64 ready;  ///< in the first one: the scan is unsafe
  c128 value;
};

struct Schedule {
  Handoff* handoffs;  ///< one, then one for each tile if `grain` is 1
  i64 tiles_per_row;
  i64 grain;  ///< tiles in a task: one, or whole rows
  i64 rows_per_finisher;
};

/// The steps that start a row in order, so that no tile holds the first.
inline constexpr i64 head = 16;

template <class Body>
class Tile {
 public:
  using Value = typename Body::Value;
  using Run = AffineRun<Value>;
  using Wide = typename Run::Wide;
  static constexpr int time = Body::rank - 1;
  static constexpr i64 capacity = 256 * i64{Body::packs};

  /// Reads and summarises as many whole squares as there are in the `length` steps from `start`.
  RICCI_FN Tile(const Body& body, const typename Body::Point& start, i64 length)
      : body_(body), start_(start), steps_(length / (square * square) * square) {
    for (int lane = 0; lane < square; ++lane) {
      for (i64 step = 0; step < steps_; step += square)
        inputs_[step + lane] = body.template fetch<square>(at(lane, step));
    }
    for (i64 step = 0; step < steps_; step += square) {
      Inputs::each([&](auto sweep)
                       RICCI_INLINE { transpose([&](int k) -> auto& { return inputs_[step + k].*sweep; }); });
    }
    summarise();
  }

  [[nodiscard]] RICCI_FN i64 length() const { return steps_ * square; }
  [[nodiscard]] RICCI_FN bool is_unsafe() const { return unsafe_; }

  /// Returns the value that leaves the tile.
  RICCI_FN Wide enter(Wide state) {
    for (int lane = 0; lane < square; ++lane) {
      entering_[lane] = state;
      unsafe_ = unsafe_ || (Body::guarded && runs_[lane].is_lossy(state));
      state = runs_[lane].apply(state);
    }
    return state;
  }

  /// Stores the tile's elements, and returns the last.
  RICCI_FN Value replay() {
    Pack<Value, square> states;
    for (int lane = 0; lane < square; ++lane) states[lane] = convert<Value>(entering_[lane]);
    for (i64 step = 0; step < steps_; ++step) {
      take_step(step, states);
      outputs_[step] = states;
    }
    for (i64 step = 0; step < steps_; step += square) transpose([&](int k) -> auto& { return outputs_[step + k]; });
    for (int lane = 0; lane < square; ++lane) {
      for (i64 step = 0; step < steps_; step += square) body_.store(at(lane, step), outputs_[step + lane]);
      unsafe_ = unsafe_ || (Body::guarded && runs_[lane].is_unlike(entering_[lane], states[lane]));
    }
    return states[square - 1];
  }

 private:
  using Inputs = typename Body::template Inputs<square>;

  RICCI_FN typename Body::Point at(int lane, i64 step) const { return moved<time>(start_, lane * steps_ + step); }

  RICCI_FN void take_step(i64 step, Pack<Value, square>& states) const {
    RICCI_LANES
    for (int lane = 0; lane < square; ++lane)
      states[lane] = body_.step(at(lane, step), inputs_[step], lane, states[lane]);
  }

  /// An affine run's shift is what its own steps make of a state of zero.
  RICCI_FN void summarise() {
    Pack<Value, square> shifts{};
    Wide scales[square];
    i64 dropped[square] = {};
    i64 growing[square] = {};
    const auto scale_at = [&](int lane, i64 step)
                              RICCI_INLINE { return convert<Wide>(body_.scale(at(lane, step), inputs_[step], lane)); };
    const Wide start = Body::constant_scale ? Run::power(scale_at(0, 0), steps_) : convert<Wide>(1);
    for (Wide& scale : scales) scale = start;
    for (i64 step = 0; step < steps_; ++step) {
      take_step(step, shifts);
      if constexpr (Body::constant_scale) continue;
      RICCI_LANES
      for (int lane = 0; lane < square; ++lane) {
        const Wide factor = scale_at(lane, step);
        scales[lane] = op::multiply(scales[lane], factor);
        dropped[lane] |= body_.live(at(lane, step), inputs_[step], lane) ? 0 : 1;
        growing[lane] |= Run::is_growing(factor) ? 1 : 0;
      }
    }
    unsafe_ = Body::constant_scale && Run::is_growing(scale_at(0, 0));
    for (int lane = 0; lane < square; ++lane) {
      runs_[lane] = {scales[lane], convert<Wide>(shifts[lane]), dropped[lane] == 0};
      unsafe_ = unsafe_ || growing[lane] != 0;
    }
  }

  const Body& body_;
  typename Body::Point start_;
  i64 steps_;  ///< in each segment
  bool unsafe_;
  Run runs_[square];
  Wide entering_[square];
  alignas(64) Inputs inputs_[capacity / square];  ///< by step, then by lane
  alignas(64) Pack<Value, square> outputs_[capacity / square];
};

template <class Wide>
RICCI_FN Wide await(const Handoff& handoff) {
  for (int spins = 0; load_acquire(&handoff.ready) == 0; ++spins) {
    if (spins > 20000) relax();
  }
  return from_bytes<Wide>(&handoff.value);
}

/// Tasks must be started in order: a tile then only ever waits for one that is running or done.
template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  using Wide = typename Tile<Body>::Wide;
  constexpr int time = Body::rank - 1;
  const Schedule& schedule = body.schedule;
  const i64 steps = body.extent[time];
  const i64 end = lesser((task + 1) * schedule.grain, count_points<0, time>(body) * schedule.tiles_per_row);
  Wide state{};
  for (i64 number = task * schedule.grain; number < end; ++number) {
    typename Body::Point at{};
    locate<0, time>(body, number / schedule.tiles_per_row, at);
    const i64 position = number % schedule.tiles_per_row;
    const bool is_last = position + 1 == schedule.tiles_per_row;
    if (position == 0) state = convert<Wide>(chain::run_steps(body, at, 0, lesser(head, steps), {}));
    const i64 begin = lesser(head + position * Tile<Body>::capacity, steps);

    Tile<Body> tile(body, moved<time>(at, begin), lesser(Tile<Body>::capacity, steps - begin));
    if (position > 0 && schedule.grain == 1) state = await<Wide>(schedule.handoffs[number]);
    state = tile.enter(state);
    if (!is_last && schedule.grain == 1) {
      __builtin_memcpy(&schedule.handoffs[number + 1].value, &state, sizeof state);
      store_release(&schedule.handoffs[number + 1].ready, u64{1});
    }
    const auto last = tile.replay();
    if (is_last) chain::run_steps(body, at, begin + tile.length(), steps, last);
    if (Body::guarded && tile.is_unsafe()) store_relaxed(&schedule.handoffs[0].ready, u64{1});
  }
}

template <class Body>
RICCI_FN void finish(const Body body, i64 task) {
  if (body.schedule.handoffs[0].ready != 0)
    chain::run_rows(body, share_of(body, task, body.schedule.rows_per_finisher));
}

}  // namespace ricci::kernel::scan
