#pragma once

#include "kernels/common/algebra.hpp"
#include "kernels/common/reducers.hpp"

namespace ricci::kernel::algebras {

/// Steps `op(state, x)`. A stretch's summary is what its own steps make of the value that `op` leaves exactly alone.
template <class Body>
struct associative {
  using Value = typename Body::Value;
  using Held = Lanes<Value, 1>;
  using Carry = Value;
  using Fold = typename Body::Reducer;

  RICCI_FN static Carry widen(Held held) { return held[0]; }
  RICCI_FN static Held narrow(Carry carry) { return {carry}; }

  struct Run {
    Value value;
    bool live;

    RICCI_FN static Run constant(Carry carry) { return {carry, false}; }
    RICCI_FN bool is_constant() const { return !live; }
    RICCI_FN Run then(const Run& later) const { return {later.apply(value), live && later.live}; }

    RICCI_FN Carry apply(Carry state) const {
      Fold fold{state};
      fold.add(value, 0);
      return live ? fold.value : value;
    }
  };

  /// A state of `logaddexp`, the one operation that rounds, with what that has left out.
  struct Compensated {
    Value value;
    Value lost;

    template <class T>
    RICCI_FN static Compensated constant(T x) {
      return {Value(x), 0};
    }

    template <class T>
    RICCI_FN Compensated combined(T item) const {
      const auto x = Value(item);
      const Value peak = op::max(value, x);
      const Value rise = op::log1p(op::exp(value == x ? Value(0) : -op::fabs(value - x))) + (value >= x ? lost : 0);
      const Value sum = peak + rise;
      return {sum, op::isfinite(sum) ? rise - (sum - peak) : 0};
    }
  };

  template <int N>
  struct Guide {
    Value lost[N];

    RICCI_FN void begin(int slot, Carry /*entering*/) { lost[slot] = 0; }

    /// It starts from the replay's own state, so that the two share their exponential and logarithm.
    template <class Step>
    RICCI_FN Held take(const Step& step) {
      const Compensated next = step(Lanes<Compensated, 1>{{{step.state.get(step.slot)[0], lost[step.slot]}}})[0];
      lost[step.slot] = next.lost;
      return {next.value};
    }
  };

  template <int N>
  struct Summary {
    /// Stretches that go side by side are long enough to stall.
    static constexpr bool compensates = Body::steered && N > 1;
    Track<Reach, 1, N> reach;
    Value values[N];
    Value lost[N];

    RICCI_FN Held begin(int slot) {
      reach.set(slot, {Reach{1}});
      values[slot] = Fold::none().value;
      lost[slot] = Value{};
      return {Fold::none().value};
    }

    template <class Step>
    RICCI_FN void add(const Step& step) {
      reach.take(step);
      if constexpr (compensates) {
        const Compensated next = step(Lanes<Compensated, 1>{{{values[step.slot], lost[step.slot]}}})[0];
        values[step.slot] = next.value;
        lost[step.slot] = next.lost;
      }
    }

    template <class Step>
    RICCI_FN Run end(const Step& first, Held held, i64 /*steps*/) {
      return {compensates ? values[first.slot] : held[0], reach.get(first.slot)[0].bits != 0};
    }

    RICCI_FN bool agrees(int /*slot*/, const Run& /*run*/, Carry /*entering*/, Carry leaving, Held replayed) const {
      const bool rounds = is_same<Fold, reducers::logaddexp<Value>>;
      return leaving == replayed[0] || ((rounds || op::isnan(leaving)) && is_same_class(leaving, replayed[0]));
    }
  };
};

}  // namespace ricci::kernel::algebras
