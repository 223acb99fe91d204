#pragma once

#include "kernels/cpu/elementary.hpp"

// Powers and roots, with the guarantees of elementary.hpp.

namespace ricci::kernel::elementary {

template <Single T>
RICCI_FN T pow(T x, T y) {
  // The logarithm's error grows by up to 100 times, so it is held in float64, though with short series.
  const T size = magnitude(x);
  const Logarithm<T> parts(size);
  const f64 s = parts.f / (2.0 + parts.f);
  const T binade = select(size == 0, lowest<T>(), select(size < highest<T>(), parts.whole, size));
  const f64 exponent = y * mad(s * log2_e, atanh_series<1, 13>(s * s), f64(binade));
  const T general = T(Exponential<f64, 8>(exponent, true).value());
  // Where y is one of these as a literal, the compiler drops the rest.
  const T simple = select(y == 1, size, select(y == -1, 1 / size, root(size)));
  const T unsigned_power = select((magnitude(y) == 1) | (y == T(0.5)), simple, general);
  const bool whole = __builtin_rintf(y) == y;
  const bool odd = whole & (__builtin_rintf(y / 2) != y / 2);
  const T power = with_sign(unsigned_power, select(odd, x, T(1)));
  const T result = select((x < 0) & (x > lowest<T>()) & !whole, T(__builtin_nan("")), power);
  return select((y == 0) | (x == 1) | ((x == -1) & (magnitude(y) == highest<T>())), T(1), result);
}

template <Real T>
RICCI_FN T cbrt(T x) {
  constexpr bool single = Format<T>::single;
  const T size = magnitude(x);
  // Over half of the digits, which a step of Newton's method doubles.
  const T third = Logarithm<T, (single ? 5 : 11)>(size).binary() * T(1.0 / 3);
  const T guess = Exponential<T, (single ? 4 : 8)>(third, true).value();
  const T result = guess + mad(-guess, guess, size / guess) / (3 * guess);
  return select((size > 0) & (size < highest<T>()), with_sign(result, x), x);
}

template <Real T>
RICCI_FN T hypot(T x, T y) {
  // Scaling by a power of two keeps the larger square in range.
  constexpr T large = T(Format<T>::single ? 0x1p50 : 0x1p350);
  const T size = magnitude(x) + magnitude(y);
  const T scale = select(size > large, 1 / (large * large), select(size < 1 / large, large * large, T(1)));
  const T back = select(size > large, large * large, select(size < 1 / large, 1 / (large * large), T(1)));
  const T result = root(mad(x * scale, x * scale, (y * scale) * (y * scale))) * back;
  return select((magnitude(x) == highest<T>()) | (magnitude(y) == highest<T>()), highest<T>(), result);
}

}  // namespace ricci::kernel::elementary
