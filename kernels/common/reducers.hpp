#pragma once

#include "kernels/common/arithmetic.hpp"

// Each reducer is a partial result: `none` is the result over nothing, `add` takes an item and its position, `merge`
// takes another partial result, from any other positions, and `result` finishes. They are named as in the language.

namespace ricci::kernel::reducers {

#define RICCI_FOLD(name, start, operation)                                          \
  template <class T>                                                                \
  struct name {                                                                     \
    T value;                                                                        \
    RICCI_FN static name none() { return {start}; }                                 \
    RICCI_FN void add(T item, i64 /*position*/) { value = operation(value, item); } \
    RICCI_FN void merge(const name& other) { add(other.value, 0); }                 \
    RICCI_FN T result() const { return value; }                                     \
  };
RICCI_FOLD(prod, convert<T>(1), op::multiply)
RICCI_FOLD(min, highest<T>(), op::min)
RICCI_FOLD(max, lowest<T>(), op::max)
RICCI_FOLD(any, false, op::bit_or)
RICCI_FOLD(all, true, op::bit_and)
// Only recurrences and scatters fold with these.
RICCI_FOLD(fmin, from_bits<T>(~0ULL), op::fmin)
RICCI_FOLD(fmax, from_bits<T>(~0ULL), op::fmax)
RICCI_FOLD(bit_and, op::invert(T{}), op::bit_and)
RICCI_FOLD(bit_or, T{}, op::bit_or)
RICCI_FOLD(bit_xor, T{}, op::bit_xor)
RICCI_FOLD(logaddexp, lowest<T>(), op::logaddexp)
#undef RICCI_FOLD

/// It starts at -0, which leaves any total that it joins as it is. A result that `Continues` a total stays so.
template <class T, bool Continues>
struct Sum {
  T value;
  RICCI_FN static Sum none() { return {minus_zero<T>()}; }
  RICCI_FN void add(T item, i64 /*position*/) { value = op::add(value, item); }
  /// An item that is the product of two reals.
  RICCI_FN void add(T a, T b, i64 /*position*/) { value = op::fused(a, b, value); }
  RICCI_FN void merge(const Sum& other) { add(other.value, 0); }
  RICCI_FN T result() const { return Continues ? value : op::add(T{}, value); }
};
template <class T>
using sum = Sum<T, false>;
template <class T>
using continued_sum = Sum<T, true>;

/// A product of floats as `value * 2^exponent`, so that no grouping of its items overflows or underflows.
template <class T>
struct scaled_prod {
  T value;
  i64 exponent;

  struct Result {
    T value;
    bool overflows;  ///< though all its items are finite, so that the loop may have met an underflow first
    RICCI_FN operator T() const { return value; }
  };

  RICCI_FN static scaled_prod none() { return {convert<T>(1), 0}; }
  RICCI_FN void add(T item, i64 /*position*/) {
    // A step towards 1 keeps the product's exponent well inside the range.
    const int step = size_of(item) < 1 ? bits : -bits;
    const T product = op::multiply(value, scaled(item, step));
    const int own = lesser(int(bit_cast<Wrapping<Part>>(size_of(product)) >> fraction_bits), 2 * bias - 1) - bias;
    value = scaled(product, -own);
    exponent += own - step;
  }
  RICCI_FN void merge(const scaled_prod& other) {
    add(other.value, 0);
    exponent += other.exponent;
  }
  RICCI_FN Result result() const {
    const int power = int(op::max(op::min(exponent, i64{2 * bias - 2}), i64{2 - 2 * bias}));
    const T total = scaled(scaled(value, power / 2), power - power / 2);
    return {total, op::isinf(total) && !op::isinf(value)};
  }

 private:
  using Part = If<is_same<T, f32> || is_same<T, c64>, f32, f64>;
  static constexpr int bits = 8 * sizeof(Part);
  static constexpr int fraction_bits = bits == 32 ? 23 : 52;
  static constexpr int bias = bits == 32 ? 127 : 1023;

  RICCI_FN static Part size_of(T a) {
    if constexpr (IsComplex<T>) {
      return op::max(op::fabs(a.re), op::fabs(a.im));
    } else {
      return op::fabs(a);
    }
  }
  RICCI_FN static T scaled(T a, int power) {
    const Part factor = from_bits<Part>(Wrapping<Part>(bias + power) << fraction_bits);
    if constexpr (IsComplex<T>) {
      return {a.re * factor, a.im * factor};
    } else {
      return a * factor;
    }
  }
};

/// The position of the first extreme, or of the first NaN.
template <class T, bool Largest>
struct Extreme {
  T value;
  i64 position;

  RICCI_FN static Extreme none() { return {Largest ? lowest<T>() : highest<T>(), highest<i64>()}; }
  /// Positions must rise.
  RICCI_FN void add(T item, i64 at) { take(is_beaten(item) | (position == highest<i64>()), item, at); }
  RICCI_FN void merge(const Extreme& other) {
    take(is_beaten(other.value) | (!other.is_beaten(value) & (other.position < position)), other.value, other.position);
  }
  RICCI_FN bool is_beaten(T item) const { return !(Largest ? item <= value : item >= value) & !op::isnan(value); }
  RICCI_FN void take(bool better, T item, i64 at) {
    value = better ? item : value;
    position = better ? at : position;
  }
  RICCI_FN i64 result() const { return position; }
};
template <class T>
using argmin = Extreme<T, false>;
template <class T>
using argmax = Extreme<T, true>;

/// `scale * exp(peak)`, so that nothing overflows.
template <class T>
struct logsumexp {
  T peak;
  T scale;

  RICCI_FN static logsumexp none() { return {lowest<T>(), 0}; }
  RICCI_FN void add(T item, i64 /*position*/) { merge({item, 1}); }
  RICCI_FN void merge(const logsumexp& other) {
    const T ratio = peak == other.peak ? T(1) : op::exp(-op::fabs(peak - other.peak));
    scale = peak >= other.peak ? scale + other.scale * ratio : other.scale + scale * ratio;
    peak = op::max(peak, other.peak);
  }
  RICCI_FN T result() const { return peak + op::log(scale); }
};

}  // namespace ricci::kernel::reducers
