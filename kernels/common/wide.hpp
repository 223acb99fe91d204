#pragma once

#include "kernels/common/arithmetic.hpp"

// Numbers with twice the precision of an element type.

namespace ricci::kernel {

/// The unevaluated sum of two doubles, after Dekker, "A Floating-Point Technique for Extending the Available
/// Precision" (1971). The high part alone follows the rules for infinities and NaN.
struct Twofold {
  f64 high;
  f64 low;
};

namespace wide {

/// Integers wrap, so they need no more bits.
template <class T>
using Of = If<Integer<T>, Wrapping<T>,
              If<is_same<T, f32>, f64, If<is_same<T, c64>, c128, If<Real<T>, Twofold, Complex<Twofold>>>>>;

template <class Wide, class T>
RICCI_FN Wide from(T value) {
  if constexpr (is_same<Wide, Twofold>) {
    return {f64(value), 0};
  } else if constexpr (is_same<Wide, Complex<Twofold>>) {
    return {{convert<c128>(value).re, 0}, {convert<c128>(value).im, 0}};
  } else {
    return convert<Wide>(value);
  }
}

// clang-format off
template <class T> RICCI_FN T rounded(T a) { return a; }
template <class T> RICCI_FN T negate(T a) { return op::negate(a); }
template <class T> RICCI_FN T add(T a, T b) { return op::add(a, b); }
template <class T> RICCI_FN T multiply(T a, T b) { return op::multiply(a, b); }
template <class T> RICCI_FN T divide(T a, T b) { return a / b; }
// clang-format on

RICCI_FN f64 rounded(Twofold a) { return op::isfinite(a.low) && a.low != 0 ? a.high + a.low : a.high; }
RICCI_FN c128 rounded(Complex<Twofold> a) { return {rounded(a.re), rounded(a.im)}; }
RICCI_FN Twofold negate(Twofold a) { return {-a.high, -a.low}; }

RICCI_FN Twofold add(Twofold a, Twofold b) {
  const f64 sum = a.high + b.high;
  const f64 taken = sum - a.high;
  const f64 error = (a.high - (sum - taken)) + (b.high - taken) + (a.low + b.low);
  const f64 high = rounded(Twofold{sum, error});
  return {high, error - (high - sum)};
}

RICCI_FN Twofold multiply(Twofold a, Twofold b) {
  const f64 product = a.high * b.high;
  return {product, op::fused(a.low, b.high, op::fused(a.high, b.low, RICCI_MATH(fma)(a.high, b.high, -product)))};
}

RICCI_FN Twofold divide(Twofold a, Twofold b) {
  const f64 quotient = a.high / b.high;
  return {quotient, (RICCI_MATH(fma)(-quotient, b.high, a.high) + a.low - quotient * b.low) / b.high};
}

template <class T>
RICCI_FN Complex<T> negate(Complex<T> a) {
  return {negate(a.re), negate(a.im)};
}

template <class T>
RICCI_FN Complex<T> add(Complex<T> a, Complex<T> b) {
  return {add(a.re, b.re), add(a.im, b.im)};
}

template <class T>
RICCI_FN Complex<T> multiply(Complex<T> a, Complex<T> b) {
  return {add(multiply(a.re, b.re), negate(multiply(a.im, b.im))), add(multiply(a.re, b.im), multiply(a.im, b.re))};
}

template <class T>
RICCI_FN Complex<T> divide(Complex<T> a, Complex<T> b) {
  const T norm = add(multiply(b.re, b.re), multiply(b.im, b.im));
  const Complex<T> product = multiply(a, Complex<T>{b.re, negate(b.im)});
  return {divide(product.re, norm), divide(product.im, norm)};
}

template <class T>
RICCI_FN T multiply_add(T a, T b, T c) {
  if constexpr (Real<T>) {
    return op::fused(a, b, c);
  } else {
    return add(multiply(a, b), c);
  }
}

/// The absolute value, in the precision of `Size`.
template <class Size = f64, class T>
RICCI_FN Size magnitude(T a) {
  const auto value = rounded(a);
  if constexpr (IsComplex<decltype(rounded(a))>) {
    return op::sqrt(Size(value.re) * Size(value.re) + Size(value.im) * Size(value.im));
  } else {
    return op::fabs(Size(value));
  }
}

}  // namespace wide
}  // namespace ricci::kernel
