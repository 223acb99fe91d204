#pragma once

#include "kernels/common/types.hpp"

// Exponentials and logarithms with no branch, call or table, so that loops over them become vector instructions, and a
// value has the same bits in every lane and every kernel. Each is within 3 units in the last place.

namespace ricci::kernel::elementary {

template <Real T>
struct Format {
  static constexpr bool single = sizeof(T) == 4;
  using Bits = If<single, i32, i64>;
  static constexpr int fraction_bits = single ? 23 : 52;
  static constexpr int bias = single ? 127 : 1023;
  /// Adding this leaves a number's nearest integer in the lowest bits.
  static constexpr T shifter = T(3ULL << (fraction_bits - 1));
  /// The first part of ln 2 has so few bits that its product with any exponent is exact.
  static constexpr T ln2_high = single ? T(0x1.62ep-1) : T(0x1.62e42fep-1);
  static constexpr T ln2_low = single ? T(0x1.0bfbe8e7bcd5ep-15) : T(0x1.f473de6af278fp-30);

  RICCI_FN static T power_of_two(Bits exponent) { return bit_cast<T>(Wrapping<T>(exponent + bias) << fraction_bits); }
};

template <Real T>
RICCI_FN T mad(T a, T b, T c) {
  if constexpr (sizeof(T) == 4) {  // NOLINT(bugprone-branch-clone): they differ where there is such an instruction
    return RICCI_FMA(fmaf, a, b, c);
  } else {
    return RICCI_FMA(fma, a, b, c);
  }
}

/// `1/K! + r/(K+1)! + ...`, as far as `Last`.
template <int K, int Last, Real T>
RICCI_FN T exponential_series(T r) {
  constexpr T coefficient = [] {
    f64 factorial = 1;
    for (int k = 2; k <= K; ++k) factorial *= k;
    return T(1 / factorial);
  }();
  if constexpr (K == Last) {
    return coefficient;
  } else {
    return mad(exponential_series<K + 1, Last>(r), r, coefficient);
  }
}

/// `exp(x) = (1 + excess) * lower * upper`. Two powers of two reach the subnormals, and overflow only when they should.
template <Real T>
struct Exponential {
  T excess;
  T lower;
  T upper;

  RICCI_FN explicit Exponential(T x) {
    using F = Format<T>;
    constexpr T limit = F::single ? 110 : 760;
    x = x > limit ? limit : x;
    x = x < -limit ? -limit : x;
    const T shifted = mad(x, T(1.4426950408889634), F::shifter);
    const T whole = shifted - F::shifter;
    const auto exponent = typename F::Bits(bit_cast<Wrapping<T>>(shifted) - bit_cast<Wrapping<T>>(F::shifter));
    const T r = mad(whole, -F::ln2_low, mad(whole, -F::ln2_high, x));
    excess = mad(r * r, exponential_series<2, (F::single ? 7 : 13)>(r), r);
    lower = F::power_of_two(exponent >> 1);
    upper = F::power_of_two(exponent - (exponent >> 1));
  }
};

template <Real T>
RICCI_FN T exp(T x) {
  const Exponential<T> parts(x);
  return mad(parts.excess, parts.lower, parts.lower) * parts.upper;
}

template <Real T>
RICCI_FN T expm1(T x) {
  const Exponential<T> parts(x);
  const T power = parts.lower * parts.upper;
  const T near = mad(parts.excess, power, power - 1);
  const T far = mad(parts.excess, parts.lower, parts.lower) * parts.upper;
  return x == 0 ? x : x > 40 ? far : near;
}

template <Real T>
RICCI_FN T tanh(T x) {
  const T size = x < 0 ? -x : x;
  const Exponential<T> parts(size > 20 ? T(40) : 2 * size);
  const T power = parts.lower * parts.upper;
  const T excess = mad(parts.excess, power, power - 1);
  const T result = excess / (excess + 2);
  return x == 0 ? x : x < 0 ? -result : result;
}

/// `2/K + 2z/(K+2) + ...`, as far as `Last`.
template <int K, int Last, Real T>
RICCI_FN T atanh_series(T z) {
  if constexpr (K == Last) {
    return T(2.0 / K);
  } else {
    return mad(atanh_series<K + 2, Last>(z), z, T(2.0 / K));
  }
}

/// `log(x) + correction`, for a correction far smaller than the result.
template <Real T>
RICCI_FN T corrected_log(T x, T correction) {
  using F = Format<T>;
  using Bits = typename F::Bits;
  const bool subnormal = x < F::power_of_two(1 - F::bias);
  const auto bits = bit_cast<Wrapping<T>>(x * (subnormal ? F::power_of_two(F::fraction_bits) : T(1)));
  // The fraction is taken between the square roots of a half and of two.
  const Bits exponent = Bits(bits - bit_cast<Wrapping<T>>(T(0.7071067811865476))) >> F::fraction_bits;
  const T f = bit_cast<T>(bits - (Wrapping<T>(exponent) << F::fraction_bits)) - 1;
  const T whole = bit_cast<T>(bit_cast<Bits>(F::shifter) + exponent) - F::shifter - T(subnormal ? F::fraction_bits : 0);
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const T s = f / (2 + f);
  const T small =
      mad(s, mad(s * s, atanh_series<3, (F::single ? 9 : 21)>(s * s), -f), mad(whole, F::ln2_low, correction));
  const T result = mad(whole, F::ln2_high, f + small);
  const T special = x == 0 ? lowest<T>() : x > 0 ? x : T(__builtin_nan(""));
  return (x > 0) & (x < highest<T>()) ? result : special;
}

template <Real T>
RICCI_FN T log(T x) {
  return corrected_log(x, T(0));
}

template <Real T>
RICCI_FN T log1p(T x) {
  const T sum = 1 + x;
  const T result = corrected_log(sum, (x - (sum - 1)) / sum);
  return sum == 1 ? x : result;
}

}  // namespace ricci::kernel::elementary

#define RICCI_ELEMENTARY(name, suffix) ::ricci::kernel::elementary::name
