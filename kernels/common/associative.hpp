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

  template <int N>
  struct Summary {
    Track<Reach, 1, N> reach;

    RICCI_FN Held begin(int slot) {
      reach.set(slot, {Reach{1}});
      return {Fold::none().value};
    }

    template <class Step>
    RICCI_FN void add(const Step& step) {
      reach.take(step);
    }

    template <class Step>
    RICCI_FN Run end(const Step& first, Held held, i64 /*steps*/) {
      return {held[0], reach.get(first.slot)[0].bits != 0};
    }

    RICCI_FN bool agrees(int /*slot*/, const Run& /*run*/, Carry /*entering*/, Carry leaving, Held replayed) const {
      const bool rounds = is_same<Fold, reducers::logaddexp<Value>>;
      return leaving == replayed[0] || ((rounds || op::isnan(leaving)) && is_same_class(leaving, replayed[0]));
    }
  };
};

}  // namespace ricci::kernel::algebras
