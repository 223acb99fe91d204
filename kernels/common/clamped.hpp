#pragma once

#include "kernels/common/algebra.hpp"

namespace ricci::kernel::algebras {

/// Steps `min(max(state + offset, low), high)`. A bound that is absent is the extreme of its type, and stays there.
/// Sums that wrap, and infinities that cancel, make a summary wrong; the replay shows that.
template <class Body>
struct clamped {
  using Value = typename Body::Value;
  using Held = Lanes<Value, 1>;
  using Carry = If<Real<Value>, Value, i64>;

  RICCI_FN static Carry widen(Held held) { return Carry(held[0]); }
  RICCI_FN static Held narrow(Carry carry) { return {Value(carry)}; }

  RICCI_FN static Carry moved(Carry bound, Carry offset) {
    const bool absent = Real<Carry> ? op::isinf(bound) : bound == lowest<Carry>() || bound == highest<Carry>();
    return absent ? bound : op::add(bound, offset);
  }

  // clang-format off
  struct Bound {
    Carry value;
    template <class T> RICCI_FN static Bound constant(T x) { return {Carry(x)}; }
    template <class T> RICCI_FN Bound shifted(T x) const { return {moved(value, Carry(x))}; }
    template <class T> RICCI_FN Bound at_least(T x) const { return {op::max(value, Carry(x))}; }
    template <class T> RICCI_FN Bound at_most(T x) const { return {op::min(value, Carry(x))}; }
  };

  struct Offset {
    Carry value;
    template <class T> RICCI_FN static Offset constant(T /*x*/) { return {}; }
    template <class T> RICCI_FN Offset shifted(T x) const { return {op::add(value, Carry(x))}; }
    template <class T> RICCI_FN Offset at_least(T /*x*/) const { return *this; }
    template <class T> RICCI_FN Offset at_most(T /*x*/) const { return *this; }
  };
  // clang-format on

  struct Run {
    Carry offset;
    Carry low;
    Carry high;
    bool live;

    RICCI_FN static Run constant(Carry carry) { return {0, carry, carry, false}; }
    RICCI_FN bool is_constant() const { return !live; }
    RICCI_FN Carry clamp(Carry value) const { return op::min(op::max(value, low), high); }
    RICCI_FN Carry apply(Carry state) const { return live ? clamp(op::add(state, offset)) : low; }

    RICCI_FN Run then(const Run& later) const {
      if (!live || !later.live) return constant(later.apply(low));
      return {op::add(offset, later.offset), later.clamp(moved(low, later.offset)),
              later.clamp(moved(high, later.offset)), true};
    }
  };

  template <int N>
  struct Summary {
    Track<Offset, 1, N> offset;
    Track<Bound, 1, N> low;
    Track<Bound, 1, N> high;
    Track<Reach, 1, N> reach;

    RICCI_FN Held begin(int slot) {
      offset.set(slot, {Offset{minus_zero<Carry>()}});
      low.set(slot, {Bound{lowest<Carry>()}});
      high.set(slot, {Bound{highest<Carry>()}});
      reach.set(slot, {Reach{1}});
      return {};
    }

    template <class Step>
    RICCI_FN void add(const Step& step) {
      offset.take(step);
      low.take(step);
      high.take(step);
      reach.take(step);
    }

    template <class Step>
    RICCI_FN Run end(const Step& first, Held /*held*/, i64 /*steps*/) {
      const int slot = first.slot;
      return {offset.get(slot)[0].value, low.get(slot)[0].value, high.get(slot)[0].value, reach.get(slot)[0].bits != 0};
    }

    RICCI_FN bool agrees(int /*slot*/, const Run& /*run*/, Carry /*entering*/, Carry leaving, Held replayed) const {
      return Real<Value> ? is_same_class(leaving, widen(replayed)) : leaving == widen(replayed);
    }
  };

  struct Exact {
    f64 value;

    // clang-format off
    template <class T> RICCI_FN static Exact constant(T x) { return {f64(x)}; }
    template <class T> RICCI_FN Exact shifted(T x) const { return {value + f64(x)}; }
    template <class T> RICCI_FN Exact at_least(T x) const { return {value < f64(x) ? f64(x) : value}; }
    template <class T> RICCI_FN Exact at_most(T x) const { return {value > f64(x) ? f64(x) : value}; }
    // clang-format on
  };

  template <int N>
  struct Guide {
    Track<Exact, 1, N> state;

    RICCI_FN void begin(int slot, Carry entering) { state.set(slot, {Exact{entering}}); }

    template <class Step>
    RICCI_FN Held take(const Step& step) {
      state.take(step);
      return {Value(state.get(step.slot)[0].value)};
    }
  };
};

}  // namespace ricci::kernel::algebras
