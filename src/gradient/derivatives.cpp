#include "gradient/derivatives.hpp"

#include <numbers>

namespace ricci {
namespace {

/// An expression, with C++'s operators.
struct Formula {
  Exprs* exprs;
  ExprId id;

  [[nodiscard]] DType type() const { return (*exprs)[id].type; }
  [[nodiscard]] Formula number(const Scalar& value) const { return {exprs, exprs->literal(value, type())}; }
  [[nodiscard]] Formula then(Op op) const { return {exprs, exprs->apply(op, id)}; }
  [[nodiscard]] Formula with(Op op, Formula other) const { return {exprs, exprs->apply(op, id, other.id)}; }
  [[nodiscard]] Formula as(DType to) const { return {exprs, exprs->convert(id, to)}; }
  [[nodiscard]] Formula is_zero() const { return with(Op::equal, number(0.0)); }
  [[nodiscard]] Formula conjugate() const { return kind_of(type()) == Kind::complex ? then(Op::conj) : *this; }
};

#define RICCI_OPERATOR(symbol, op)                                                                      \
  [[maybe_unused]] Formula operator symbol(Formula a, Formula b) { return a.with(Op::op, b); }          \
  [[maybe_unused]] Formula operator symbol(Formula a, double b) { return a.with(Op::op, a.number(b)); } \
  [[maybe_unused]] Formula operator symbol(double a, Formula b) { return b.number(a).with(Op::op, b); }
RICCI_OPERATOR(+, add)
RICCI_OPERATOR(-, subtract)
RICCI_OPERATOR(*, multiply)
RICCI_OPERATOR(/, divide)
#undef RICCI_OPERATOR

Formula operator-(Formula a) { return a.then(Op::negate); }
Formula where(Formula condition, Formula a, Formula b) { return {a.exprs, a.exprs->select(condition.id, a.id, b.id)}; }
Formula zero_where(Formula condition, Formula value) { return where(condition, value.number(0.0), value); }

/// Reflects, moves up by the recurrence, and sums the asymptotic series (Abramowitz and Stegun, 6.3.7, 6.3.5, 6.3.18).
Formula digamma(Formula x) {
  constexpr int shift = 8;
  const Formula reflects = x.with(Op::less, x.number(0.0));
  const Formula start = where(reflects, 1 - x, x);
  const Formula z = start + shift;
  const Formula w = 1 / (z * z);
  Formula series = z.number(0.0);
  for (const double term : {1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = (series + term) * w;
  Formula result = z.then(Op::log) - 0.5 / z - series;
  for (int k = shift; k-- > 0;) result = result - 1 / (start + k);
  const Formula angle = std::numbers::pi * (x - x.then(Op::round));
  return result - where(reflects, std::numbers::pi / angle.then(Op::tan), x.number(0.0));
}

/// Of `y = op(a, b)`, with respect to `a` if `first`. For a complex number, `op` is holomorphic.
Formula slope(Op op, Formula a, Formula b, Formula y, bool first) {
  const Formula own = first ? a : b;
  const Formula other = first ? b : a;
  switch (op) {
    case Op::multiply: return other;
    case Op::modulo: return -a.with(Op::floor_divide, b);
    case Op::power:
      if (first) return zero_where(a.is_zero().with(Op::bit_and, b.is_zero()), b * a.with(Op::power, b - 1));
      return zero_where(a.is_zero().with(Op::bit_and, y.then(Op::isfinite)), y * a.then(Op::log));
    case Op::sqrt: return 0.5 / y;
    case Op::rsqrt: return -0.5 * y * y * y;
    case Op::cbrt: return 1 / (3 * y * y);
    case Op::exp: return y;
    case Op::exp2: return std::numbers::ln2 * y;
    case Op::expm1: return a.then(Op::exp);
    case Op::log: return 1 / a;
    case Op::log2: return std::numbers::log2e / a;
    case Op::log10: return std::numbers::log10e / a;
    case Op::log1p: return 1 / (1 + a);
    case Op::logaddexp: {
      const Formula same_infinity = a.with(Op::equal, b).with(Op::bit_and, a.then(Op::isinf));
      return where(same_infinity, a.number(0.5), (own - other).then(Op::sigmoid));
    }
    case Op::sin: return a.then(Op::cos);
    case Op::cos: return -a.then(Op::sin);
    case Op::tan: return 1 + y * y;
    case Op::asin: return ((1 - a) * (1 + a)).then(Op::rsqrt);
    case Op::acos: return -((1 - a) * (1 + a)).then(Op::rsqrt);
    case Op::atan: return 1 / (1 + a * a);
    case Op::atan2: {
      const Formula length = a.with(Op::hypot, b);
      return zero_where(length.is_zero(), (first ? b : -a) / length / length);
    }
    case Op::sinh: return a.then(Op::cosh);
    case Op::cosh: return a.then(Op::sinh);
    case Op::tanh: return 1 - y * y;
    case Op::asinh: return (1 + a * a).then(Op::rsqrt);
    case Op::acosh: return (a - 1).then(Op::rsqrt) * (a + 1).then(Op::rsqrt);
    case Op::atanh: return 1 / ((1 - a) * (1 + a));
    case Op::erf: return 2 * std::numbers::inv_sqrtpi * (-(a * a)).then(Op::exp);
    case Op::erfc: return -2 * std::numbers::inv_sqrtpi * (-(a * a)).then(Op::exp);
    case Op::lgamma: return digamma(a);
    case Op::sigmoid: return y * (1 - y);
    case Op::hypot: return zero_where(y.is_zero(), own / y);
    case Op::copysign: return a.then(Op::sign) * a.number(1.0).with(Op::copysign, b);
    default: throw InternalError(concat(facts_of(op).name, " has no derivative"));
  }
}

Formula pulled_back(Op op, Formula a, Formula b, Formula y, bool first, Formula g) {
  const auto i = [&] { return a.number(std::complex<double>(0, 1)); };
  switch (op) {
    case Op::add: return g;
    case Op::subtract: return first ? g : -g;
    case Op::negate: return -g;
    case Op::divide: return first ? g / b.conjugate() : -(g * (y / b).conjugate());
    case Op::real: return g.as(a.type());
    case Op::imag: return g.as(a.type()) * i();
    case Op::conj: return g.conjugate();
    case Op::abs: return g.as(a.type()) * a.then(Op::sign);
    case Op::angle: return zero_where(a.is_zero(), g.as(a.type()) * (i() / a.conjugate()));
    case Op::sign:
      return zero_where(a.is_zero(), ((g * y.conjugate()).then(Op::imag) / a.then(Op::abs)).as(a.type()) * i() * y);
    default: return op == Op::modulo && first ? g : g * slope(op, a, b, y, first).conjugate();
  }
}

}  // namespace

bool has_slope(Op op, DType operands, std::size_t operand) {
  constexpr std::array steps = {Op::floor_divide, Op::floor, Op::ceil, Op::trunc, Op::round};
  constexpr std::array turns = {Op::sign, Op::imag, Op::angle};
  return is_inexact(result_of(op, operands)) && !contains(steps, op) && (op != Op::copysign || operand == 0) &&
         (kind_of(operands) == Kind::complex || !contains(turns, op));
}

std::optional<ExprId> takes_first(Exprs& exprs, Op op, ExprId a, ExprId b) {
  if (op != Op::min && op != Op::max && op != Op::fmin && op != Op::fmax) return std::nullopt;
  const bool least = op == Op::min || op == Op::fmin;
  return exprs.apply(Op::bit_or, exprs.apply(Op::less_equal, least ? a : b, least ? b : a),
                     exprs.apply(Op::isnan, op == Op::min || op == Op::max ? a : b));
}

ExprId pull_back(Exprs& exprs, Op op, ExprId a, ExprId b, ExprId result, std::size_t operand, ExprId gradient) {
  return pulled_back(op, {&exprs, a}, {&exprs, b}, {&exprs, result}, operand == 0, {&exprs, gradient}).id;
}

ExprId convert_back(Exprs& exprs, DType type, ExprId gradient) {
  const bool to_real = kind_of(type) == Kind::real && kind_of(exprs[gradient].type) == Kind::complex;
  return exprs.convert(to_real ? exprs.apply(Op::real, gradient) : gradient, type);
}

}  // namespace ricci
