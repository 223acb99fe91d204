#include "gradient/derivatives.hpp"

#include <numbers>

namespace ricci {
namespace {
namespace formulas {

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

#define RICCI_CALL_1(name) \
  [[maybe_unused]] Formula name(Formula a) { return a.then(Op::name); }
#define RICCI_CALL_2(name) \
  [[maybe_unused]] Formula name(Formula a, Formula b) { return a.with(Op::name, b); }
#define RICCI_CALL(name, arity, ...) RICCI_CALL_##arity(name)
RICCI_OPS(RICCI_CALL)
#undef RICCI_CALL
#undef RICCI_CALL_1
#undef RICCI_CALL_2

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
  Formula result = log(z) - 0.5 / z - series;
  for (int k = shift; k-- > 0;) result = result - 1 / (start + k);
  const Formula turn = std::numbers::pi * (x - round(x));
  return result - where(reflects, std::numbers::pi / tan(turn), x.number(0.0));
}

/// Of `y = op(a, b)`, with respect to `a` if `first`. For a complex number, `op` is holomorphic.
Formula slope(Op op, Formula a, Formula b, Formula y, bool first) {
  using namespace std::numbers;
  const Formula own = first ? a : b;
  const Formula other = first ? b : a;
  switch (op) {
    case Op::multiply: return other;
    case Op::modulo: return -a.with(Op::floor_divide, b);
    case Op::power:
      if (first) return zero_where(a.is_zero().with(Op::bit_and, b.is_zero()), b * a.with(Op::power, b - 1));
      return zero_where(a.is_zero().with(Op::bit_and, isfinite(y)), y * log(a));
#define RICCI_SLOPE(name, arity, in_kernels, numpy_name, of_reals, of_complex, slope) \
  case Op::name: return slope;
      RICCI_FUNCTIONS(RICCI_SLOPE)
#undef RICCI_SLOPE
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
    case Op::abs: return g.as(a.type()) * sign(a);
    case Op::angle: return zero_where(a.is_zero(), g.as(a.type()) * (i() / a.conjugate()));
    case Op::sign: return zero_where(a.is_zero(), ((g * y.conjugate()).then(Op::imag) / abs(a)).as(a.type()) * i() * y);
    default: return op == Op::modulo && first ? g : g * slope(op, a, b, y, first).conjugate();
  }
}

Formula pushed_forward(Op op, Formula a, Formula b, Formula y, bool first, Formula t) {
  const auto i = [&] { return a.number(std::complex<double>(0, 1)); };
  switch (op) {
    case Op::add: return t;
    case Op::subtract: return first ? t : -t;
    case Op::divide: return first ? t / b : -(t * (y / b));
    case Op::negate:
    case Op::real:
    case Op::imag:
    case Op::conj: return t.then(op);
    case Op::abs: return kind_of(a.type()) == Kind::complex ? (t * sign(a).conjugate()).then(Op::real) : t * sign(a);
    case Op::angle: return zero_where(a.is_zero(), (t / a).then(Op::imag));
    case Op::sign: return zero_where(a.is_zero(), ((t * y.conjugate()).then(Op::imag) / abs(a)).as(a.type()) * i() * y);
    default: return op == Op::modulo && first ? t : t * slope(op, a, b, y, first);
  }
}

}  // namespace formulas
}  // namespace

bool has_slope(Op op, DType operands, std::size_t operand) {
  constexpr std::array steps = {Op::floor_divide, Op::floor, Op::ceil, Op::trunc, Op::round, Op::detach};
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

ExprId attains(Exprs& exprs, ExprId value, ExprId extreme) {
  return exprs.apply(Op::bit_or, exprs.apply(Op::equal, value, extreme),
                     exprs.apply(Op::bit_and, exprs.apply(Op::isnan, value), exprs.apply(Op::isnan, extreme)));
}

ExprId pull_back(Exprs& exprs, Op op, ExprId a, ExprId b, ExprId result, std::size_t operand, ExprId gradient) {
  return formulas::pulled_back(op, {&exprs, a}, {&exprs, b}, {&exprs, result}, operand == 0, {&exprs, gradient}).id;
}

ExprId convert_back(Exprs& exprs, DType type, ExprId gradient) {
  const bool to_real = kind_of(type) == Kind::real && kind_of(exprs[gradient].type) == Kind::complex;
  return exprs.convert(to_real ? exprs.apply(Op::real, gradient) : gradient, type);
}

ExprId push_forward(Exprs& exprs, Op op, ExprId a, ExprId b, ExprId result, std::size_t operand, ExprId tangent) {
  return formulas::pushed_forward(op, {&exprs, a}, {&exprs, b}, {&exprs, result}, operand == 0, {&exprs, tangent}).id;
}

// It is the whole product over the item, unless the whole is out of range. Then it follows from the product without the
// zeros, or without the *pivot*: the first item that does most to put it out of range.
ExprId other_factors(Exprs& exprs, ExprId item, const std::vector<ExprId>& indices, ExprId whole,
                     const OverItems& over) {
  const DType type = exprs[whole].type;
  const DType real = component_of(type);
  const ExprId always = exprs.boolean(true);
  const ExprId size = exprs.apply(Op::abs, whole);
  const ExprId underflows =
      exprs.apply(Op::less, size, exprs.literal(real == DType::float32 ? 0x1p-126 : 0x1p-1022, real));
  const ExprId is_lost = exprs.either(underflows, exprs.apply(Op::isinf, size));
  const ExprId own_size = exprs.apply(Op::abs, item);
  const ExprId key = exprs.select(underflows, own_size, exprs.apply(Op::negate, own_size));
  ExprId is_least = exprs.apply(Op::equal, key, over(Reducer::min, key, always));
  ExprId is_pivot = always;
  for (const ExprId index : indices) {
    const ExprId is_first = exprs.apply(Op::equal, index, over(Reducer::min, index, is_least));
    is_least = exprs.both(is_first, is_least);
    is_pivot = exprs.both(is_pivot, is_first);
  }

  const ExprId zero = exprs.literal(0.0, type);
  const ExprId is_zero = exprs.apply(Op::equal, item, zero);
  const ExprId zeros = over(Reducer::sum, exprs.integer(1), is_zero);
  const auto has_zeros = [&](int count) { return exprs.apply(Op::equal, zeros, exprs.integer(count)); };
  const ExprId has_pivot = exprs.both(is_lost, has_zeros(0));
  const ExprId is_left_out = exprs.either(is_zero, exprs.both(has_pivot, is_pivot));
  const ExprId left_out = over(Reducer::sum, item, is_left_out);
  const ExprId rest = over(Reducer::prod, item, exprs.apply(Op::invert, is_left_out));

  const ExprId beside_a_zero = exprs.select(
      exprs.either(exprs.apply(Op::isnan, rest), exprs.both(has_zeros(2), exprs.apply(Op::isfinite, rest))),
      exprs.apply(Op::multiply, rest, exprs.apply(Op::subtract, left_out, item)), zero);
  const ExprId beside_the_pivot = exprs.apply(Op::multiply, rest, exprs.apply(Op::divide, left_out, item));
  return exprs.select(is_left_out, exprs.select(exprs.either(has_pivot, has_zeros(1)), rest, beside_a_zero),
                      exprs.select(has_pivot, beside_the_pivot, exprs.apply(Op::divide, whole, item)));
}

void refuse_derivative(const Foreign& call, Span span) {
  refuse(ErrorKind::value, concat("the C++ function ", call.name, " cannot be differentiated"), {span},
         concat("define it in the program, as def ", call.name, "(v) = ..., or ask for no gradient through it"));
}

}  // namespace ricci
