#pragma once

#include "kernels/common/arithmetic.hpp"

// Functions of complex numbers, with NumPy's branch cuts. Accuracy is relative to the modulus of the result, and where
// an operand has an infinite part, a part that C's Annex G keeps infinite may be NaN.

namespace ricci::kernel::op {

// clang-format off
template <class T> RICCI_FN Complex<T> negate(Complex<T> a) { return {-a.re, -a.im}; }
template <class T> RICCI_FN Complex<T> subtract(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> RICCI_FN bool not_equal(Complex<T> a, Complex<T> b) { return !equal(a, b); }
template <class T> RICCI_FN bool isfinite(Complex<T> a) { return isfinite(a.re) && isfinite(a.im); }
template <class T> RICCI_FN T real(Complex<T> a) { return a.re; }
template <class T> RICCI_FN T imag(Complex<T> a) { return a.im; }
template <class T> RICCI_FN T abs(Complex<T> a) { return hypot(a.re, a.im); }
template <class T> RICCI_FN T angle(Complex<T> a) { return atan2(a.im, a.re); }
template <class T> RICCI_FN Complex<T> conj(Complex<T> a) { return {a.re, -a.im}; }
template <class T> RICCI_FN Complex<T> round(Complex<T> a) { return {round(a.re), round(a.im)}; }
template <class T> RICCI_FN Complex<T> scaled(Complex<T> a, T factor) { return {a.re * factor, a.im * factor}; }
template <class T> RICCI_FN Complex<T> times_i(Complex<T> a) { return {-a.im, a.re}; }
template <class T> RICCI_FN Complex<T> over_i(Complex<T> a) { return {a.im, -a.re}; }
// clang-format on

/// Smith's method (1962), which does not overflow where the quotient does not.
template <class T>
RICCI_FN Complex<T> divide(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.re)};
  if (fabs(b.re) < fabs(b.im)) {
    a = over_i(a);
    b = over_i(b);
  }
  const T ratio = b.im / b.re;
  const T denominator = b.re + b.im * ratio;
  return {(a.re + a.im * ratio) / denominator, (a.im - a.re * ratio) / denominator};
}

template <class T>
RICCI_FN Complex<T> sign(Complex<T> a) {
  const T modulus = abs(a);
  return modulus == 0 ? a : Complex<T>{a.re / modulus, a.im / modulus};
}

template <class T>
RICCI_FN Complex<T> sqrt(Complex<T> a) {
  if (a.re == 0 && a.im == 0) return {0, a.im};
  if (isinf(a.im)) return {highest<T>(), a.im};
  const T larger = sqrt(fabs(a.re) / 2 + abs(scaled(a, T(0.5))));
  const T smaller = fabs(a.im) / (2 * larger);
  return a.re >= 0 ? Complex<T>{larger, copysign(smaller, a.im)} : Complex<T>{smaller, copysign(larger, a.im)};
}

template <class T>
RICCI_FN Complex<T> rsqrt(Complex<T> a) {
  return divide(Complex<T>{1, 0}, sqrt(a));
}

template <class T>
RICCI_FN Complex<T> exp(Complex<T> a) {
  const T modulus = exp(a.re);
  return {modulus * cos(a.im), a.im == 0 ? a.im : modulus * sin(a.im)};
}

template <class T>
RICCI_FN Complex<T> exp2(Complex<T> a) {
  return scaled(exp(Complex<T>{0, a.im * T(0.6931471805599453)}), exp2(a.re));
}

template <class T>
RICCI_FN Complex<T> expm1(Complex<T> a) {
  const T half = sin(a.im / 2);
  return {expm1(a.re) * cos(a.im) - 2 * half * half, exp(a.re) * sin(a.im)};
}

template <class T>
RICCI_FN Complex<T> log(Complex<T> a) {
  const T modulus = abs(a);
  const T larger = max(fabs(a.re), fabs(a.im));
  const T smaller = min(fabs(a.re), fabs(a.im));
  const bool near_one = modulus > T(0.7) && modulus < T(1.4);
  return {near_one ? log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2 : log(modulus), angle(a)};
}

template <class T>
RICCI_FN Complex<T> log2(Complex<T> a) {
  return scaled(log(a), T(1.4426950408889634));
}

template <class T>
RICCI_FN Complex<T> log10(Complex<T> a) {
  return scaled(log(a), T(0.4342944819032518));
}

template <class T>
RICCI_FN Complex<T> log1p(Complex<T> a) {
  if (!(abs(a) < T(0.5))) return log(Complex<T>{1 + a.re, a.im});
  return {log1p(a.re * (2 + a.re) + a.im * a.im) / 2, atan2(a.im, 1 + a.re)};
}

template <class T>
RICCI_FN Complex<T> power(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return {1, 0};
  return a.re == 0 && a.im == 0 && b.re > 0 ? Complex<T>{0, 0} : exp(multiply(b, log(a)));
}

template <class T>
RICCI_FN Complex<T> sigmoid(Complex<T> a) {
  const Complex<T> small = exp(a.re < 0 ? a : negate(a));
  return divide(a.re < 0 ? small : Complex<T>{1, 0}, Complex<T>{1 + small.re, small.im});
}

template <class T>
RICCI_FN Complex<T> sinh(Complex<T> a) {
  return {sinh(a.re) * cos(a.im), a.im == 0 ? a.im : cosh(a.re) * sin(a.im)};
}

template <class T>
RICCI_FN Complex<T> cosh(Complex<T> a) {
  return {cosh(a.re) * cos(a.im), a.im == 0 ? a.im * sign(a.re) : sinh(a.re) * sin(a.im)};
}

// The rest follow the formulas of Kahan, "Branch Cuts for Complex Elementary Functions" (1987).

template <class T>
RICCI_FN Complex<T> tanh(Complex<T> a) {
  if (fabs(a.re) > 20) return {copysign(T(1), a.re), 2 * sin(2 * a.im) * exp(-2 * fabs(a.re))};
  const T t = tan(a.im);
  const T s = sinh(a.re);
  const T secant_squared = 1 + t * t;
  const T denominator = 1 + secant_squared * s * s;
  return {secant_squared * sqrt(1 + s * s) * s / denominator, t / denominator};
}

template <class T>
RICCI_FN Complex<T> asin(Complex<T> a) {
  const Complex<T> below = sqrt(Complex<T>{1 - a.re, -a.im});
  const Complex<T> above = sqrt(Complex<T>{1 + a.re, a.im});
  return {atan2(a.re, multiply(below, above).re), asinh(multiply(conj(below), above).im)};
}

template <class T>
RICCI_FN Complex<T> acos(Complex<T> a) {
  const Complex<T> below = sqrt(Complex<T>{1 - a.re, -a.im});
  const Complex<T> above = sqrt(Complex<T>{1 + a.re, a.im});
  return {2 * atan2(below.re, above.re), asinh(multiply(conj(above), below).im)};
}

template <class T>
RICCI_FN Complex<T> acosh(Complex<T> a) {
  const Complex<T> below = sqrt(Complex<T>{a.re - 1, a.im});
  const Complex<T> above = sqrt(Complex<T>{a.re + 1, a.im});
  return {asinh(multiply(conj(below), above).re), 2 * atan2(below.im, above.re)};
}

template <class T>
RICCI_FN Complex<T> atanh(Complex<T> a) {
  return scaled(subtract(log1p(a), log1p(negate(a))), T(0.5));
}

// clang-format off
template <class T> RICCI_FN Complex<T> sin(Complex<T> a) { return over_i(sinh(times_i(a))); }
template <class T> RICCI_FN Complex<T> cos(Complex<T> a) { return cosh(times_i(a)); }
template <class T> RICCI_FN Complex<T> tan(Complex<T> a) { return over_i(tanh(times_i(a))); }
template <class T> RICCI_FN Complex<T> atan(Complex<T> a) { return over_i(atanh(times_i(a))); }
template <class T> RICCI_FN Complex<T> asinh(Complex<T> a) { return over_i(asin(times_i(a))); }
// clang-format on

}  // namespace ricci::kernel::op
