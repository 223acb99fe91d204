#pragma once

#include "kernels/common/algebra.hpp"
#include "kernels/common/linear_run.hpp"

namespace ricci::kernel::algebras {

/// Steps `M * state + b`; with one state value, affine steps. Factors multiply up in twice the precision, since a
/// constant one would otherwise bias every stretch the same way.
template <class Body>
struct linear {
  static constexpr int order = Body::order;
  using Value = typename Body::Value;
  using Held = Lanes<Value, order>;
  /// A sum has no factor, and needs no guard.
  using Wide = If<is_same<Value, f64> && !Body::guarded, f64, wide::Of<Value>>;
  using Run = LinearRun<Wide, order, Body::only_scales>;
  using Carry = typename Run::Carry;

  RICCI_FN static Carry widen(const Held& held) {
    Carry carry;
    RICCI_UNROLL
    for (int k = 0; k < order; ++k) carry[k] = wide::from<Wide>(held[k]);
    return carry;
  }

  RICCI_FN static Held narrow(const Carry& carry) {
    Held held;
    RICCI_UNROLL
    for (int k = 0; k < order; ++k) held[k] = convert<Value>(wide::rounded(carry[k]));
    return held;
  }

  /// Without `Shifts`, it follows only the terms that hold the state.
  template <bool Shifts>
  struct Number {
    Wide value;

    // clang-format off
    template <class T> RICCI_FN static Number constant(T x) { return {Shifts ? wide::from<Wide>(x) : Wide{}}; }
    template <class T> RICCI_FN Number shifted(T x) const { return Shifts ? plus(constant(x)) : *this; }
    template <class T> RICCI_FN Number scaled(T x) const { return {wide::multiply(value, wide::from<Wide>(x))}; }
    template <class T> RICCI_FN Number divided(T x) const { return {wide::divide(value, wide::from<Wide>(x))}; }
    RICCI_FN Number negated() const { return {wide::negate(value)}; }
    RICCI_FN Number plus(Number other) const { return {wide::add(value, other.value)}; }
    // clang-format on
  };

  template <int N>
  struct Guide {
    Track<Number<true>, order, N> state;

    RICCI_FN void begin(int slot, const Carry& entering) {
      RICCI_UNROLL
      for (int k = 0; k < order; ++k) state.items[k][slot] = {entering[k]};
    }

    template <class Step>
    RICCI_FN Held take(const Step& step) {
      state.take(step);
      Carry carry;
      RICCI_UNROLL
      for (int k = 0; k < order; ++k) carry[k] = state.items[k][step.slot].value;
      return narrow(carry);
    }
  };

  template <int N>
  class Summary {
   public:
    RICCI_FN Held begin(int slot) {
      RICCI_UNROLL
      for (int j = 0; j < order; ++j) {
        RICCI_UNROLL
        for (int i = 0; i < order; ++i) columns_[j].items[i][slot] = {wide::from<Wide>(i == j ? 1 : 0)};
        reach_.items[j][slot] = {1U << j};
      }
      Held zero;
      RICCI_UNROLL
      for (int i = 0; i < order; ++i) {
        zero[i] = minus_zero<Value>();
        shift_.items[i][slot] = {wide::from<Wide>(zero[i])};
      }
      rise_[slot] = peak_[slot] = 1;
      return zero;
    }

    template <class Step>
    RICCI_FN void add(const Step& step) {
      if constexpr (wide_shift) shift_.take(step);
      if constexpr (!Body::constant_scale) add_factors(step);
    }

    /// `held` is what the steps have made of a state of zero.
    template <class Step>
    RICCI_FN Run end(const Step& first, const Held& held, i64 steps) {
      const int slot = first.slot;
      if constexpr (Body::constant_scale) add_factors(first);
      Run run;
      RICCI_UNROLL
      for (int i = 0; i < order; ++i) {
        RICCI_UNROLL
        for (int j = 0; j < order; ++j) run.scale[i][j] = columns_[j].items[i][slot].value;
        run.shift[i] = {};
        run.reach[i] = reach_.items[i][slot].bits;
      }
      if constexpr (Body::constant_scale) run = run.repeated(steps);
      RICCI_UNROLL
      for (int i = 0; i < order; ++i) run.shift[i] = wide_shift ? shift_.items[i][slot].value : widen(held)[i];
      return run;
    }

    RICCI_FN bool agrees(int slot, const Run& run, const Carry& entering, const Carry& leaving,
                         const Held& replayed) const {
      // Products of many factors overflow and underflow where a state that takes them one by one does not.
      const Carry direct = run.apply(entering);
      const f64 size = run.size(entering);
      bool alike = true;
      RICCI_UNROLL
      for (int k = 0; k < order; ++k) {
        alike = alike && is_same_class(narrow(leaving)[k], replayed[k]) &&
                !(distance(direct[k], leaving[k]) > 4 * epsilon * size + smallest);
      }
      if constexpr (order > 1) {
        return alike && !run.is_unstable(Body::constant_scale ? 16 : 8);
      } else {
        return alike && (!(peak_[slot] > 1) || grows_safely(slot, run, entering, leaving, replayed));
      }
    }

   private:
    static constexpr bool single = is_same<Value, f32> || is_same<Value, c64>;
    using Size = If<single, f32, f64>;
    static constexpr f64 epsilon = single ? 0x1p-23 : 0x1p-52;
    static constexpr f64 smallest = single ? 0x1p-126 : 0x1p-1022;
    /// From a state of zero, a filter can swing far more widely than it really does, and round accordingly.
    /// Stretches that go side by side are long enough to stall.
    static constexpr bool wide_shift = (order > 1 && !Integer<Value>) || (Body::steered && N > 1);

    RICCI_FN static f64 distance(Wide a, Wide b) { return wide::magnitude(wide::add(a, wide::negate(b))); }

    template <class Step>
    RICCI_FN void add_factors(const Step& step) {
      reach_.take(step);
      if constexpr (order > 1 || !Body::guarded) {
        RICCI_UNROLL_SHORT
        for (int j = 0; j < order; ++j) columns_[j].take(step);
      } else {
        const int slot = step.slot;
        const Wide factor = step(Lanes<Number<false>, 1>{wide::from<Wide>(1)})[0].value;
        Wide& scale = columns_[0].items[0][slot].value;
        scale = wide::multiply(scale, factor);
        // A rotation is a unit only to within the rounding of its parts.
        const Size rise = rise_[slot] * wide::magnitude<Size>(factor) * Size(IsComplex<Value> ? 1 - 4 * epsilon : 1);
        rise_[slot] = rise > 1 ? rise : 1;
        peak_[slot] = rise > peak_[slot] ? rise : peak_[slot];
      }
    }

    /// Growth amplifies rounding, and brings back what underflow has taken from the loop. It is safe where no terms
    /// cancel, and the replay ends where the summary does.
    RICCI_FN bool grows_safely(int slot, const Run& run, const Carry& entering, const Carry& leaving,
                               const Held& replayed) const {
      const f64 shift = wide::magnitude(run.shift[0]);
      const f64 result = wide::magnitude(leaving[0]);
      const f64 scale = shift == 0 ? result : result + shift + wide::magnitude(entering[0]);
      const bool cancels = run.gain() > 1 && run.size(entering) > result * (1 + 4 * epsilon);
      const bool strays = distance(widen(replayed)[0], widen(narrow(leaving))[0]) > 0x1p12 * epsilon * scale;
      return !strays && (shift == 0 || (!cancels && peak_[slot] <= 0x1p12));
    }

    Track<Number<false>, order, N> columns_[order];
    Track<Number<true>, order, N> shift_;
    Track<Reach, order, N> reach_;
    Size rise_[N];  ///< the most that steps ending with the latest have multiplied a state by
    Size peak_[N];  ///< the most that any consecutive steps have
  };
};

}  // namespace ricci::kernel::algebras
