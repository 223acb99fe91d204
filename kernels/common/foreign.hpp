#pragma once

#include "kernels/common/arithmetic.hpp"

// What the user's C++ can rely on, and how it is called.

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
#define INFINITY (::ricci::kernel::highest<float>())
#define NAN (::ricci::kernel::from_bits<float>(0x7FC00000))
#define M_PI 3.14159265358979323846
namespace std {
using ::abs, ::fabs, ::floor, ::ceil, ::trunc, ::round, ::rint, ::fmod, ::fmin, ::fmax, ::fma, ::copysign, ::hypot;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::size_t;
using ::isnan, ::isinf, ::isfinite, ::signbit, ::ldexp;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh, ::asinh, ::acosh, ::atanh;
using ::sqrt, ::cbrt, ::pow, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::erf, ::erfc, ::lgamma, ::tgamma;
template <class T>
constexpr const T& min(const T& a, const T& b) {
  return b < a ? b : a;
}
template <class T>
constexpr const T& max(const T& a, const T& b) {
  return a < b ? b : a;
}
template <class T>
constexpr const T& clamp(const T& value, const T& low, const T& high) {
  return min(max(value, low), high);
}
}  // namespace std
#else
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include <algorithm>
#include <cstdint>
using std::max, std::min;
#define __host__
#define __device__
#define __forceinline__ inline
#endif

/// The arguments are variables of their own, so a function may take them by reference.
#define RICCI_FOREIGN(Type, function)                                                                              \
  struct Type {                                                                                                    \
    template <class... RicciTypes>                                                                                 \
    RICCI_FN auto operator()(RicciTypes... ricci_values) const -> decltype(auto_copy(function(ricci_values...))) { \
      return function(ricci_values...);                                                                            \
    }                                                                                                              \
  };

template <class T>
T auto_copy(T value);

namespace ricci::kernel {

#define RICCI_COMPLEX_OPERATOR(symbol, name)                                      \
  template <class A, class B>                                                     \
  requires IsComplex<A> || IsComplex<B> RICCI_FN auto operator symbol(A a, B b) { \
    using Common = If<IsComplex<A>, A, B>;                                        \
    return op::name(convert<Common>(a), convert<Common>(b));                      \
  }
RICCI_COMPLEX_OPERATOR(+, add)
RICCI_COMPLEX_OPERATOR(-, subtract)
RICCI_COMPLEX_OPERATOR(*, multiply)
RICCI_COMPLEX_OPERATOR(/, divide)
#undef RICCI_COMPLEX_OPERATOR

/// `long` and `long long` are one type to the language.
template <class A, class B>
constexpr bool is_alike() {
  if constexpr (requires(A a, B b) { a % b; } && !is_same<A, bool> && !is_same<B, bool>) {
    return sizeof(A) == sizeof(B) && is_signed<A> == is_signed<B>;
  } else {
    return is_same<A, B>;
  }
}

/// Calls with the arguments' own types if the function takes them, and otherwise with their common type.
template <class Result, class Common, class Function, class... Types>
RICCI_FN Result call_foreign(Function function, Types... values) {
  const auto result = [&] {
    if constexpr (requires { function(values...); }) {
      return function(values...);
    } else {
      return function(convert<Common>(values)...);
    }
  }();
  static_assert(is_alike<decltype(auto_copy(result)), Result>(), "the function returns another type than the call has");
  return result;
}

}  // namespace ricci::kernel
