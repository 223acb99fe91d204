#pragma once

#include "kernels/cpu/elementary.hpp"

// The hyperbolic functions and their inverses, with the guarantees of elementary.hpp.

namespace ricci::kernel::elementary {

template <Real T>
RICCI_FN T sinh(T x) {
  const T size = magnitude(x);
  const T near = mad(size * (x * x), exponential_series<3, (Format<T>::single ? 11 : 19), 2>(x * x), size);
  const T half = Exponential<T>(size).half();
  const T far = half - T(0.25) / half;
  return with_sign(select(size < 1, near, far), x);
}

template <Real T>
RICCI_FN T cosh(T x) {
  const T half = Exponential<T>(magnitude(x)).half();
  return half + T(0.25) / half;
}

template <Real T>
RICCI_FN T tanh(T x) {
  const Exponential<T> parts(2 * magnitude(x), false, 40);
  const T excess = mad(parts.excess, parts.power, parts.power - 1);
  return with_sign(excess / (excess + 2), x);
}

/// Beyond this, asinh(x) and acosh(x) are both `log1p(x) + ln 2`, which needs no square that might overflow.
inline constexpr f32 asymptotic = 0x1p60F;

template <Real T>
RICCI_FN T asinh(T x) {
  const T size = magnitude(x);
  const T excess = size + x * x / (1 + root(mad(x, x, T(1))));
  const bool far = size > asymptotic;
  return with_sign(log1p(select(far, size, excess)) + select(far, T(ln2), T(0)), x);
}

template <Real T>
RICCI_FN T acosh(T x) {
  const T above = x - 1;
  const T excess = above + root(mad(above, above, 2 * above));
  const bool far = x > asymptotic;
  const T result = log1p(select(far, x, excess)) + select(far, T(ln2), T(0));
  return select(x < 1, T(__builtin_nan("")), result);
}

template <Real T>
RICCI_FN T atanh(T x) {
  const T size = magnitude(x);
  const T result = with_sign(log1p(2 * mad(size, size / (1 - size), size)) / 2, x);
  return select(size > 1, T(__builtin_nan("")), result);
}

}  // namespace ricci::kernel::elementary
