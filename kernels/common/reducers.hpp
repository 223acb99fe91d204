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

template <class T>
struct sum {
  T value;
  RICCI_FN static sum none() { return {T{}}; }
  RICCI_FN void add(T item, i64 /*position*/) { value = op::add(value, item); }
  /// An item that is the product of two reals.
  RICCI_FN void add(T a, T b, i64 /*position*/) { value = op::fused(a, b, value); }
  RICCI_FN void merge(const sum& other) { add(other.value, 0); }
  RICCI_FN T result() const { return value; }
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
