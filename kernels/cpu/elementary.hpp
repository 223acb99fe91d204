#pragma once

#include "kernels/common/types.hpp"

// Exponentials and logarithms with no branch, call or table, so that loops over them become vector instructions, and a
// value has the same bits in every lane and every kernel. Each is within 3 units in the last place.

namespace ricci::kernel::elementary {

/// For the functions whose float64 form is the C library's.
template <class T>
concept Single = is_same<T, f32>;

inline constexpr f64 pi = 3.141592653589793;
inline constexpr f64 ln2 = 0.6931471805599453;
inline constexpr f64 log2_e = 1.4426950408889634;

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

// clang-format off
RICCI_FN f32 magnitude(f32 x) { return __builtin_fabsf(x); }
RICCI_FN f64 magnitude(f64 x) { return __builtin_fabs(x); }
RICCI_FN f32 with_sign(f32 x, f32 sign) { return __builtin_copysignf(x, sign); }
RICCI_FN f64 with_sign(f64 x, f64 sign) { return __builtin_copysign(x, sign); }
RICCI_FN f32 root(f32 x) { return __builtin_sqrtf(x); }
RICCI_FN f64 root(f64 x) { return __builtin_sqrt(x); }
// clang-format on

/// `condition ? a : b`. GCC merges the paths through several related `?:` into branches that it cannot vectorise.
template <Real T>
RICCI_FN T select(bool condition, T a, T b) {
  const auto mask = -Wrapping<T>(condition);
  return bit_cast<T>((bit_cast<Wrapping<T>>(a) & mask) | (bit_cast<Wrapping<T>>(b) & ~mask));
}

/// `constant + x * (next + x * ...)`.
template <Real T, class... Higher>
RICCI_FN T polynomial(T x, f64 constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return T(constant);
  } else {
    return mad(polynomial(x, higher...), x, T(constant));
  }
}

/// `1/K! + r/(K+Step)! + ...`, as far as `Last`.
template <int K, int Last, int Step = 1, Real T>
RICCI_FN T exponential_series(T r) {
  constexpr T coefficient = [] {
    f64 factorial = 1;
    for (int k = 2; k <= K; ++k) factorial *= k;
    return T(1 / factorial);
  }();
  if constexpr (K == Last) {
    return coefficient;
  } else {
    return mad(exponential_series<K + Step, Last, Step>(r), r, coefficient);
  }
}

/// `exp(x) = (1 + excess) * lower * upper`. Two powers of two reach the subnormals, and overflow only when they should.
/// `Last` ends the series: a caller that needs fewer digits than `T` has may lower it.
template <Real T, int Last = Format<T>::single ? 6 : 13>
struct Exponential {
  using F = Format<T>;

  T excess;
  T lower;
  T upper;
  T power;  ///< `lower * upper`, if that is a normal number

  /// With `binary`, of `2^x`.
  RICCI_FN explicit Exponential(T x, bool binary = false)
      : Exponential(x, binary, binary ? (F::single ? 160 : 1100) : (F::single ? 110 : 760)) {}

  /// An `x` beyond `limit`, in either direction, counts as that.
  RICCI_FN Exponential(T x, bool binary, T limit) {
    x = with_sign(magnitude(x) > limit ? limit : magnitude(x), x);
    // The lowest bits of `shifted` are then the sum of the two powers' biased exponents.
    constexpr T shifter = F::shifter + 2 * F::bias;
    const T shifted = binary ? x + shifter : mad(x, T(log2_e), shifter);
    const T whole = shifted - shifter;
    const T r = binary ? (x - whole) * T(ln2) : mad(whole, -F::ln2_low, mad(whole, -F::ln2_high, x));
    excess = mad(r * r, tail(r), r);
    const auto both = bit_cast<Wrapping<T>>(shifted);
    lower = bit_cast<T>(both >> 1 << F::fraction_bits);
    upper = bit_cast<T>((both << F::fraction_bits) - bit_cast<Wrapping<T>>(lower));
    power = bit_cast<T>((both - F::bias) << F::fraction_bits);
  }

  /// `(expm1(r) - r) / r^2`.
  RICCI_FN static T tail(T r) {
    if constexpr (F::single && Last == 6) {
      // A minimax fit, in the relative error of expm1, for r within ln(2)/2 of zero.
      return polynomial(r, 0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518);
    } else {
      return exponential_series<2, Last>(r);
    }
  }

  RICCI_FN T value() const { return mad(excess, lower, lower) * upper; }
  /// Finite even where the value has just overflowed.
  RICCI_FN T half() const { return mad(excess, lower, lower) * (upper / 2); }
};

template <Real T>
RICCI_FN T exp(T x) {
  return Exponential<T>(x).value();
}

template <Real T>
RICCI_FN T exp2(T x) {
  return Exponential<T>(x, true).value();
}

template <Real T>
RICCI_FN T expm1(T x) {
  const Exponential<T> parts(x);
  const T power = parts.lower * parts.upper;
  const T near = mad(parts.excess, power, power - 1);
  const T far = parts.value();
  return x == 0 ? x : x > 40 ? far : near;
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

/// `log(x) = whole * ln 2 + f + s * tail`, for a finite positive x. `Last` ends the series, as in `Exponential`.
template <Real T, int Last = Format<T>::single ? 9 : 21>
struct Logarithm {
  T whole;
  T f;
  T s;
  T tail;

  RICCI_FN explicit Logarithm(T x) {
    using F = Format<T>;
    using Bits = typename F::Bits;
    const bool subnormal = x < F::power_of_two(1 - F::bias);
    const auto bits = bit_cast<Wrapping<T>>(x * (subnormal ? F::power_of_two(F::fraction_bits) : T(1)));
    // The fraction is taken between the square roots of a half and of two.
    const Bits exponent = Bits(bits - bit_cast<Wrapping<T>>(T(0.7071067811865476))) >> F::fraction_bits;
    f = bit_cast<T>(bits - (Wrapping<T>(exponent) << F::fraction_bits)) - 1;
    whole = bit_cast<T>(bit_cast<Bits>(F::shifter) + exponent) - F::shifter - T(subnormal ? F::fraction_bits : 0);
    // log(1 + f) = 2 atanh(s), and 2s = f - sf.
    s = f / (2 + f);
    tail = mad(s * s, atanh_series<3, Last>(s * s), -f);
  }

  RICCI_FN T binary() const { return mad(mad(s, tail, f), T(log2_e), whole); }
};

/// `result` for a finite positive x, and otherwise what a logarithm of x is in any base.
template <Real T>
RICCI_FN T log_or_special(T x, T result) {
  const T special = x == 0 ? lowest<T>() : x > 0 ? x : T(__builtin_nan(""));
  return (x > 0) & (x < highest<T>()) ? result : special;
}

/// `log(x) + correction`, for a correction far smaller than the result.
template <Real T>
RICCI_FN T corrected_log(T x, T correction) {
  using F = Format<T>;
  const Logarithm<T> parts(x);
  const T small = mad(parts.s, parts.tail, mad(parts.whole, F::ln2_low, correction));
  return log_or_special(x, mad(parts.whole, F::ln2_high, parts.f + small));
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

template <Real T>
RICCI_FN T log2(T x) {
  return log_or_special(x, Logarithm<T>(x).binary());
}

template <Real T>
RICCI_FN T log10(T x) {
  constexpr T log10_e = T(0.4342944819032518);
  // The first part of log10(2) has so few bits that its product with any exponent is exact.
  constexpr T high = T(0x1.344p-2);
  constexpr T low = T(4.605038981195214e-06);
  const Logarithm<T> parts(x);
  const T small = mad(parts.s * parts.tail, log10_e, parts.whole * low);
  return log_or_special(x, mad(parts.whole, high, mad(parts.f, log10_e, small)));
}

}  // namespace ricci::kernel::elementary

#define RICCI_ELEMENTARY(name, suffix) ::ricci::kernel::elementary::name
