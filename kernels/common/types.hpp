#pragma once

// Kernels include no standard or toolkit header, which keeps their compiles short. A platform header comes first, and
// defines RICCI_FN, RICCI_MATH and the other macros used here.

namespace ricci::kernel {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

/// The fields of a schedule.
using Count = i64;
template <class T>
using Address = T*;

/// The half types exist only in memory: they are read as float32.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <class T>
struct Complex {
  T re;
  T im;
};
using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <bool Condition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool Condition, class A, class B>
using If = typename Choice<Condition, A, B>::Type;

template <class T>
concept Real = is_same<T, f32> || is_same<T, f64>;
template <class T>
concept Half = is_same<T, f16> || is_same<T, bf16>;
template <class T>
concept IsComplex = is_same<T, c64> || is_same<T, c128>;
/// Booleans too.
template <class T>
concept Integer = !Real<T> && !Half<T> && !IsComplex<T>;

template <class T>
using Computed = If<Half<T>, f32, T>;
/// An unsigned type, at least as wide as `T` and as int, in which arithmetic wraps.
template <class T>
using Wrapping = If<sizeof(T) == 8, u64, u32>;

template <class T>
inline constexpr bool is_signed = T(-1) < T(0);

template <class To, class From>
RICCI_FN To bit_cast(const From& from) {
#ifdef __CUDACC_RTC__  // which has the built-in only from version 12.3
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

template <class T>
RICCI_FN T from_bits(u64 bits) {
  return bit_cast<T>(static_cast<Wrapping<T>>(bits));
}

template <class T>
RICCI_FN T highest() {
  if constexpr (Real<T>) {
    return from_bits<T>(sizeof(T) == 4 ? 0x7F800000 : 0x7FF0000000000000);
  } else {
    return T(~0ULL >> (64 - 8 * sizeof(T) + (is_signed<T> ? 1 : 0)));
  }
}

template <class T>
RICCI_FN T lowest() {
  if constexpr (Real<T>) {
    return -highest<T>();
  } else {
    return is_signed<T> ? T(-i64(highest<T>()) - 1) : T(0);
  }
}

/// What adding leaves every value as it is, a zero of either sign too.
template <class T>
RICCI_FN T minus_zero() {
  if constexpr (IsComplex<T>) {
    return {minus_zero<decltype(T::re)>(), minus_zero<decltype(T::re)>()};
  } else if constexpr (Real<T>) {
    return from_bits<T>(1ULL << (8 * sizeof(T) - 1));
  } else {
    return T{};
  }
}

template <class T>
RICCI_FN bool has_same_bits(T a, T b) {
  if constexpr (IsComplex<T>) {
    return has_same_bits(a.re, b.re) && has_same_bits(a.im, b.im);
  } else if constexpr (Real<T>) {
    return bit_cast<Wrapping<T>>(a) == bit_cast<Wrapping<T>>(b);
  } else {
    return a == b;
  }
}

template <class T, int N>
struct Lanes {
  T items[N];
  RICCI_FN T& operator[](int k) { return items[k]; }
  RICCI_FN const T& operator[](int k) const { return items[k]; }
};

/// A place in a pack. A CPU's compiler vectorises loops better if it is as wide as their counters.
#ifdef RICCI_LANES
using Slot = i64;
#else
using Slot = int;
/// Only a CPU's kernels can be interrupted: see its platform.hpp.
struct Meter {
  u64 unused;
};
#endif

/// Lanes that one vector access can move.
template <class T, int N>
struct alignas((sizeof(T) * N | 16) & -(sizeof(T) * N | 16)) Pack {
  T items[N];
  RICCI_FN T& operator[](Slot k) { return items[k]; }
  RICCI_FN const T& operator[](Slot k) const { return items[k]; }
};

template <bool Value>
struct Flag {
  static constexpr bool value = Value;
};

/// Picks one of a body's functions of the same name.
template <int Number>
struct Phase {
  static constexpr int number = Number;
};

/// Leaves a recurrence's state as its step gives it: see algebra.hpp.
struct Unsteered {
  template <class T>
  RICCI_FN T operator()(int /*k*/, T own) const {
    return own;
  }
};

template <class T>
RICCI_FN T lesser(T a, T b) {
  return b < a ? b : a;
}

}  // namespace ricci::kernel

#include "kernels/common/schedules.hpp"
