#pragma once

#include "kernels/cpu/elementary.hpp"

// The trigonometric functions and their inverses, with the guarantees of elementary.hpp.

namespace ricci::kernel::elementary {

/// `sin(size + pi * phase)` to about 30 bits, for a float32 `size` of at least 0 and a phase of 0 or a half.
template <Single T>
RICCI_FN f64 shifted_sine(T size, f64 phase) {
  // Payne and Hanek, "Radian Reduction for Trigonometric Functions" (1983). 1/pi is cut into words of 29 bits, whose
  // products with a float32 are exact. Those that only add whole turns are skipped; two words and the rest remain.
  // The leading word is halved, so that rounding its product finds the whole turns.
  const f64 x = size;
  const auto by_size = [x](f64 first, f64 second, f64 third, f64 fourth) __attribute__((always_inline)) {
    const f64 lower = x < 0x1p53 ? first : second;
    const f64 upper = x < 0x1p111 ? third : fourth;
    return x < 0x1p82 ? lower : upper;
  };
  const f64 turns = x * by_size(0x1.45f306cp-3, 0x1.c9c882ap-31, 0x1.4fe13aap-61, 0x1.e8fa9a6p-89);
  const f64 high = 2 * (turns - __builtin_rint(turns));
  const f64 middle = x * by_size(0x1.c9c882ap-30, 0x1.4fe13aap-60, 0x1.e8fa9a6p-88, 0x1.dc0db62p-117);
  const f64 low =
      x * by_size(0x1.4fe13abe8fa9ap-60, 0x1.e8fa9a6ee06dbp-88, 0x1.dc0db6295993cp-117, 0x1.2b3278872084p-146);
  const f64 shifted = high + phase + middle + low + Format<f64>::shifter;
  const f64 r = (high - (shifted - Format<f64>::shifter - phase) + middle + low) * pi;
  const f64 sine = r * exponential_series<1, 13, 2>(-r * r);
  return bit_cast<f64>(bit_cast<u64>(sine) ^ (bit_cast<u64>(shifted) << 63));
}

template <Single T>
RICCI_FN T sin(T x) {
  return T(shifted_sine(magnitude(x), 0)) * with_sign(T(1), x);
}

template <Single T>
RICCI_FN T cos(T x) {
  return T(shifted_sine(magnitude(x), 0.5));
}

template <Single T>
RICCI_FN T tan(T x) {
  return T(shifted_sine(magnitude(x), 0) / shifted_sine(magnitude(x), 0.5)) * with_sign(T(1), x);
}

template <Real T>
RICCI_FN T atan2(T y, T x) {
  const bool steep = magnitude(y) > magnitude(x);
  const T least = magnitude(select(steep, x, y));
  const T most = magnitude(select(steep, y, x));
  // The angle is measured from the nearest axis or diagonal, so that its tangent q is at most a half.
  const bool diagonal = (2 * least > most) | (least == highest<T>());
  const T scale = select(most > 1, T(0.5), T(1));  // keeps the sum finite
  const T ratio =
      select(diagonal, (least - most) * scale, least) / select(diagonal, least * scale + most * scale, most);
  const T q = select(least == most, T(0), ratio);
  const T rest = mad(q * q * q, T(-0.5) * atanh_series<3, (Format<T>::single ? 21 : 49)>(-q * q), q);
  const T forward = with_sign(T(1), x);
  const T octants = 2 - forward * select(diagonal, T(1), select(steep, T(0), T(2)));
  constexpr T octant_low = T(pi / 4 - T(pi / 4) + 3.061616997868383e-17);
  return with_sign(mad(octants, T(pi / 4), mad(octants, octant_low, select(steep, -rest, rest) * forward)), y);
}

template <Real T>
RICCI_FN T atan(T x) {
  return atan2(x, T(1));
}

/// `sqrt(1 - x^2)`, without cancellation.
template <Single T>
RICCI_FN T other_leg(T x) {
  const T gap = 1 - magnitude(x);
  return root(select(gap > T(0.5), mad(-x, x, T(1)), mad(-gap, gap, 2 * gap)));
}

template <Single T>
RICCI_FN T asin(T x) {
  return atan2(x, other_leg(x));
}

template <Single T>
RICCI_FN T acos(T x) {
  return atan2(other_leg(x), x);
}

}  // namespace ricci::kernel::elementary
