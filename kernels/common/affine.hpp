#pragma once

#include "kernels/common/arithmetic.hpp"

namespace ricci::kernel {

/// What a run of affine steps does to the state that enters it: `scale * state + shift`, or just `shift` once a branch
/// or the start of a row has dropped the state. Held in 64-bit parts, so that a float32 factor is not biased by
/// rounding.
///
/// Using a summary in place of the steps is safe unless one of the `is_` tests below says otherwise. A scan that meets
/// such a case raises a flag, and the recurrence is run again in order.
template <class Value>
struct AffineRun {
  using Wide = If<Integer<Value>, u64, If<Real<Value>, f64, c128>>;

  Wide scale;
  Wide shift;
  bool live;

  RICCI_FN Wide apply(Wide state) const { return live ? op::add(op::multiply(scale, state), shift) : shift; }

  RICCI_FN AffineRun then(const AffineRun& later) const {
    return {op::multiply(scale, later.scale), later.apply(shift), live && later.live};
  }

  RICCI_FN static Wide power(Wide base, i64 exponent) {
    Wide result = convert<Wide>(1);
    for (; exponent > 0; exponent /= 2, base = op::multiply(base, base)) {
      if (exponent % 2 == 1) result = op::multiply(result, base);
    }
    return result;
  }

  /// A factor that grows the state would amplify rounding that the loop does not have, and could overflow.
  RICCI_FN static bool is_growing(Wide factor) {
    if constexpr (IsComplex<Value>) {
      // A rotation is a unit only to within the rounding of its parts.
      return factor.re * factor.re + factor.im * factor.im > 1 + (sizeof(Value) == 8 ? 0x1p-22 : 0x1p-50);
    } else {
      return Real<Value> && magnitude(factor) > 1;
    }
  }

  /// Whether the scale has underflowed, and `state` is large enough for that to show.
  RICCI_FN bool is_lossy(Wide state) const {
    const f64 size = magnitude(state);
    return live && magnitude(scale) < 0x1p-1022 && size > 0x1p52 && !(magnitude(shift) > size * 0x1p-1000);
  }

  /// Whether the steps themselves reached an infinity or a NaN that the summary did not, or the reverse.
  RICCI_FN bool is_unlike(Wide state, Value replayed) const {
    const Value predicted = convert<Value>(apply(state));
    return op::isnan(predicted) != op::isnan(replayed) || op::isinf(predicted) != op::isinf(replayed) ||
           (IsComplex<Value> && (op::isnan(replayed) || op::isinf(replayed)));
  }

 private:
  RICCI_FN static f64 magnitude(Wide value) {
    if constexpr (IsComplex<Value>) {
      return op::fabs(value.re) + op::fabs(value.im);
    } else {
      return op::fabs(f64(value));
    }
  }
};

/// The element at `at`, given the one before it in its row.
template <class Body, class Inputs>
RICCI_FN typename Body::Value advance(const Body& body, const typename Body::Point& at, const Inputs& in, int lane,
                                      typename Body::Value state) {
  return at[Body::rank - 1] == 0 ? body.first(at) : body.step(at, in, lane, state);
}

}  // namespace ricci::kernel
