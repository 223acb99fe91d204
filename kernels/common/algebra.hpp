#pragma once

#include "kernels/common/arithmetic.hpp"

// A scan cuts a row into stretches. It summarises each as a function of the state that enters it, composes those
// summaries to learn the entering states, and then replays the user's own step. An algebra is a family of such
// functions. It has:
//
//   Carry           a state between stretches, with `widen` and `narrow` to convert
//   Run             a summary, with `constant`, `is_constant`, `apply` and `then`
//   Summary<N>      makes N runs side by side: `begin`, `add` before each step, and `end`. Afterwards, `agrees` says
//                   whether the replay bears a run out. If not, its tile is run again: see doubts.hpp.
//   Guide<N>        follows N replays as exactly as the summaries do: `begin`, and `take` for the state after a step
//
// The loop rounds at each step, and even stalls where its steps are below half a unit in the last place. Summaries do
// not, so the results would jump where stretches meet. With `Body::steered`, the replay follows its guide instead. So
// do serial rows that are a stretch of a scan over chunks.
//
// `Body::compose` is the step on any kind of number that has the algebra's operations. Each operation takes the part
// that depends on the state as `this`.

namespace ricci::kernel {

/// The state values that a value depends on, as bits. A branch drops the state, but a factor of 0 does not.
struct Reach {
  u32 bits;

  // clang-format off
  template <class T> RICCI_FN static Reach constant(T /*x*/) { return {0}; }
  template <class T> RICCI_FN Reach shifted(T /*x*/) const { return *this; }
  template <class T> RICCI_FN Reach scaled(T /*x*/) const { return *this; }
  template <class T> RICCI_FN Reach divided(T /*x*/) const { return *this; }
  template <class T> RICCI_FN Reach at_least(T /*x*/) const { return *this; }
  template <class T> RICCI_FN Reach at_most(T /*x*/) const { return *this; }
  template <class T> RICCI_FN Reach combined(T /*x*/) const { return *this; }
  RICCI_FN Reach negated() const { return *this; }
  RICCI_FN Reach plus(Reach other) const { return {bits | other.bits}; }
  // clang-format on
};

/// One step of one of several stretches that advance side by side.
template <class Body, int Width, int N>
struct StepOf {
  const Body& body;
  typename Body::Point at;
  const typename Body::template Inputs<Width>& in;
  int lane;
  const typename Body::template State<N>& state;
  int slot;

  template <class Number>
  RICCI_FN Lanes<Number, Body::order> operator()(Lanes<Number, Body::order> held) const {
    body.compose(at, in, lane, state, slot, held);
    return held;
  }
};

/// A state of some kind of number for each of N stretches, laid out for vector lanes.
template <class Number, int Order, int N>
struct Track {
  Number items[Order][N];

  RICCI_FN Lanes<Number, Order> get(int slot) const {
    Lanes<Number, Order> held;
    RICCI_UNROLL_SHORT
    for (int k = 0; k < Order; ++k) held[k] = items[k][slot];
    return held;
  }

  RICCI_FN void set(int slot, const Lanes<Number, Order>& held) {
    RICCI_UNROLL_SHORT
    for (int k = 0; k < Order; ++k) items[k][slot] = held[k];
  }

  template <class Step>
  RICCI_FN void take(const Step& step) {
    set(step.slot, step(get(step.slot)));
  }
};

/// The replays of N stretches.
template <class Body, int N, bool Steered = Body::steered>
class Replay {
 public:
  using Algebra = typename Body::Algebra;
  using Carry = typename Algebra::Carry;

  RICCI_FN void begin(int slot, const Carry& entering) { guide_.begin(slot, entering); }

  RICCI_FN void begin_at(int slot, const typename Body::template State<N>& state) {
    guide_.begin(slot, Algebra::widen(state.get(slot)));
  }

  /// What `Body::step` steers by. It leaves a value that is not within `tolerance` of the guide's, so that zeros,
  /// overflows and underflows are the loop's own.
  template <class Step>
  RICCI_FN auto take(const Step& step, f32 tolerance = near) {
    return [wanted = guide_.take(step), tolerance](int k, auto own) {
      return size_of(op::subtract(own, wanted[k])) < tolerance * size_of(own) ? wanted[k] : own;
    };
  }

  /// Whether the roundings of a stretch could add up to more than a small part of its largest step.
  RICCI_FN static bool may_jump(const Carry& entering, const Carry& leaving, i64 steps) {
    const auto from = Algebra::narrow(entering);
    const auto to = Algebra::narrow(leaving);
    const f32 least = 0x1p-22F * f32(steps) * f32(steps);
    bool creeps = false;
    RICCI_UNROLL
    for (int k = 0; k < Body::order; ++k) creeps |= size_of(op::subtract(to[k], from[k])) < least * size_of(to[k]);
    return creeps;
  }

  static constexpr f32 near = 0x1p-14F;

 private:
  RICCI_FN static f32 size_of(f32 a) { return op::fabs(a); }
  RICCI_FN static f32 size_of(c64 a) { return op::fabs(a.re) + op::fabs(a.im); }

  typename Algebra::template Guide<N> guide_;
};

/// Needs no algebra.
template <class Body, int N>
class Replay<Body, N, false> {
 public:
  // clang-format off
  template <class Carry> RICCI_FN void begin(int /*slot*/, const Carry& /*entering*/) {}
  template <class State> RICCI_FN void begin_at(int /*slot*/, const State& /*state*/) {}
  template <class Step> RICCI_FN Unsteered take(const Step& /*step*/) { return {}; }
  // clang-format on
};

/// Both finite, both NaN, or the same infinity.
template <class T>
RICCI_FN bool is_same_class(T a, T b) {
  if constexpr (IsComplex<T>) {
    return is_same_class(a.re, b.re) && is_same_class(a.im, b.im);
  } else {
    return a == b || (op::isfinite(a) && op::isfinite(b)) || (op::isnan(a) && op::isnan(b));
  }
}

/// Whether two values are equal, or floats within about this many units in the last place of the first.
template <class T>
RICCI_FN bool is_near(T a, T b, i64 units) {
  if constexpr (Integer<T>) {
    return a == b;
  } else {
    const auto epsilon = is_same<T, f32> || is_same<T, c64> ? 0x1p-23 : 0x1p-52;
    const auto gap = op::abs(op::subtract(a, b));
    return is_same_class(a, b) && (!op::isfinite(a) || gap <= decltype(gap)(f64(units) * epsilon) * op::abs(a));
  }
}

}  // namespace ricci::kernel
