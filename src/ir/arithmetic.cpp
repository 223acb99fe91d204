#include "ir/arithmetic.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/diagnostic.hpp"

namespace ricci {
namespace {

using Complex = std::complex<double>;

[[noreturn]] void undefined(Op op) {
  throw InternalError(concat(facts_of(op).name, " has operands of the wrong type"));
}

/// The result's low 64 bits.
template <class Integer>
std::uint64_t compute_integer(Op op, Integer a, Integer b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  const bool negative = std::cmp_less(a, 0);
  const bool by_minus_one = std::cmp_equal(b, -1);
  const bool rounds_down = b != 0 && !by_minus_one && a % b != 0 && negative != std::cmp_less(b, 0);
  switch (op) {
    case Op::negate: return -x;
    case Op::invert: return ~x;
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::floor_divide: return b == 0 ? 0 : by_minus_one ? -x : a / b - (rounds_down ? 1 : 0);
    case Op::modulo: return b == 0 || by_minus_one ? 0 : a % b + (rounds_down ? b : 0);
    case Op::power: {
      std::uint64_t result = std::cmp_less(b, 0) ? 0 : 1;
      for (std::uint64_t base = x, rest = y; rest != 0; rest /= 2, base *= base) result *= rest % 2 == 1 ? base : 1;
      return result;
    }
    case Op::bit_and: return x & y;
    case Op::bit_or: return x | y;
    case Op::bit_xor: return x ^ y;
    case Op::shift_left: return y < 64 ? x << y : 0;
    case Op::shift_right: return y < 64 ? a >> y : negative ? -1 : 0;
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    case Op::min:
    case Op::fmin: return std::min(a, b);
    case Op::max:
    case Op::fmax: return std::max(a, b);
    case Op::abs: return negative ? -x : x;
    case Op::sign: return negative ? -1 : a != 0;
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::round:
    case Op::real:
    case Op::conj: return x;
    case Op::imag:
    case Op::isnan:
    case Op::isinf: return 0;
    case Op::isfinite: return 1;
    case Op::top_bit: return 63 - std::countl_zero(x | 1);
    case Op::popcount: return std::popcount(x);
    default: undefined(op);
  }
}

/// Python's quotient and remainder.
template <class Real>
std::pair<Real, Real> divide_down(Real a, Real b) {
  Real remainder = std::fmod(a, b);
  if (b == 0) return {a / b, remainder};
  Real quotient = (a - remainder) / b;
  if (remainder == 0) {
    remainder = std::copysign(Real{0}, b);
  } else if ((remainder < 0) != (b < 0)) {
    remainder += b;
    quotient -= 1;
  }
  if (quotient == 0) return {std::copysign(Real{0}, a / b), remainder};
  const Real whole = std::floor(quotient);
  return {quotient - whole > Real{0.5} ? whole + 1 : whole, remainder};
}

template <class Number>
Number logistic(Number a) {
  return std::real(a) < 0 ? std::exp(a) / (1.0 + std::exp(a)) : 1.0 / (1.0 + std::exp(-a));
}

double reentrant_lgamma(double a) {
  int sign = 0;
  return lgamma_r(a, &sign);
}

Complex complex_expm1(Complex a) {
  const double x = a.real();
  const double y = a.imag();
  return {std::expm1(x) * std::cos(y) - 2 * std::pow(std::sin(y / 2), 2), std::exp(x) * std::sin(y)};
}

Complex complex_log1p(Complex a) {
  const double x = a.real();
  const double y = a.imag();
  return std::abs(a) < 0.5 ? Complex(std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)) : std::log(1.0 + a);
}

/// Of an entry of `RICCI_FUNCTIONS`.
template <class Number>
std::optional<Number> compute_function(Op op, Number a, Number b) {
  using namespace std;
  using namespace std::numbers;
  [[maybe_unused]] constexpr auto none = std::nullopt;
  switch (op) {
#define RICCI_VALUE(name, arity, in_kernels, numpy_name, of_reals, of_complex, slope) \
  case Op::name:                                                                      \
    if constexpr (std::is_floating_point_v<Number>)                                   \
      return of_reals;                                                                \
    else                                                                              \
      return of_complex;
    RICCI_FUNCTIONS(RICCI_VALUE)  // NOLINT(bugprone-branch-clone)
#undef RICCI_VALUE
    default: return std::nullopt;
  }
}

/// The operations that read the same for real and complex numbers.
template <class Number>
Scalar compute_inexact(Op op, Number a, Number b) {
  switch (op) {
    case Op::negate: return -a;
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide:  // as in NumPy, a complex zero has no direction
      return !std::is_floating_point_v<Number> && b == 0.0 ? a / 0.0 : a / b;
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::abs: return std::abs(a);
    case Op::isnan: return std::isnan(std::real(a)) || std::isnan(std::imag(a));
    case Op::isinf: return std::isinf(std::real(a)) || std::isinf(std::imag(a));
    case Op::isfinite: return std::isfinite(std::real(a)) && std::isfinite(std::imag(a));
    case Op::real: return std::real(a);
    case Op::imag: return std::imag(a);
    case Op::angle: return std::atan2(std::imag(a), std::real(a));
    default: break;
  }
  const std::optional<Number> value = compute_function(op, a, b);
  if (!value) undefined(op);
  return *value;
}

Scalar compute_real(Op op, DType type, double a, double b) {
  const auto divided = [&]() -> std::pair<double, double> {
    if (type == DType::float64) return divide_down(a, b);
    return divide_down(static_cast<float>(a), static_cast<float>(b));
  };
  switch (op) {
    case Op::floor_divide: return divided().first;
    case Op::modulo: return divided().second;
    case Op::power: return std::pow(a, b);
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    case Op::min: return std::isnan(a) || a <= b ? a : b;
    case Op::max: return std::isnan(a) || a >= b ? a : b;
    case Op::fmin: return std::isnan(b) || a <= b ? a : b;
    case Op::fmax: return std::isnan(b) || a >= b ? a : b;
    case Op::sign: return a > 0 ? 1.0 : a < 0 ? -1.0 : a == 0 ? 0.0 : a;
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::trunc: return std::trunc(a);
    case Op::round: return std::nearbyint(a);
    case Op::conj: return a;
    case Op::bits:
      return type == DType::float32 ? std::bit_cast<std::uint32_t>(static_cast<float>(a))
                                    : std::bit_cast<std::uint64_t>(a);
    default: return compute_inexact(op, a, b);
  }
}

Scalar compute_complex(Op op, Complex a, Complex b) {
  const double x = a.real();
  const double y = a.imag();
  switch (op) {
    case Op::multiply: return Complex(x * b.real() - y * b.imag(), x * b.imag() + y * b.real());
    case Op::power: return b == 0.0 ? Complex(1) : a == 0.0 && b.real() > 0 ? Complex(0) : std::exp(b * std::log(a));
    case Op::sign: return a == 0.0 ? a : a / std::abs(a);
    case Op::round: return Complex(std::nearbyint(x), std::nearbyint(y));
    case Op::conj: return std::conj(a);
    default: return compute_inexact(op, a, b);
  }
}

}  // namespace

Scalar compute(Op op, DType type, const Scalar& a, const Scalar& b) {
  const Scalar& second = facts_of(op).arity == 2 ? b : a;
  const auto wide = [&]() -> Scalar {
    if (type == DType::boolean && op == Op::invert) return !std::get<bool>(a);
    if (type == DType::uint64) return compute_integer(op, std::get<std::uint64_t>(a), std::get<std::uint64_t>(second));
    if (kind_of(type) == Kind::real) return compute_real(op, type, std::get<double>(a), std::get<double>(second));
    if (kind_of(type) == Kind::complex) return compute_complex(op, std::get<Complex>(a), std::get<Complex>(second));
    return compute_integer(op, to_int64(a), to_int64(second));
  };
  return convert(wide(), result_of(op, type));
}

Scalar neutral(Op op, DType type) {
  const bool skips_nan = (op == Op::fmin || op == Op::fmax) && is_inexact(type);
  if (skips_nan) return std::numeric_limits<double>::quiet_NaN();
  if (op == Op::min || op == Op::fmin) return highest(type);
  if (op == Op::max || op == Op::fmax || op == Op::logaddexp) return lowest(type);
  if (op == Op::add && is_inexact(type)) return convert(Complex(-0.0, -0.0), type);
  return convert(std::int64_t{op == Op::multiply ? 1 : op == Op::bit_and ? -1 : 0}, type);
}

}  // namespace ricci
