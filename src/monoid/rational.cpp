#include "monoid/rational.hpp"

#include <cmath>
#include <random>

namespace ricci {
namespace {

constexpr std::uint64_t prime = 4294967291;
constexpr std::size_t most_degree = 4;
constexpr std::size_t most_terms = 400;

std::uint64_t power_modulo(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = base * base % prime)
    result = exponent % 2 == 1 ? result * base % prime : result;
  return result;
}

std::uint64_t compute_modulo(Op op, std::uint64_t a, std::uint64_t b) {
  if (op == Op::add || op == Op::subtract) return (a + (op == Op::add ? b : prime - b)) % prime;
  return a * (op == Op::multiply ? b : power_modulo(b, prime - 2)) % prime;
}

bool is_arithmetic(const Expr& expr) {
  return expr.is(Op::add) || expr.is(Op::subtract) || expr.is(Op::multiply) || expr.is(Op::divide);
}

/// Takes out of both lists what they share, and returns that.
std::vector<Polynomial> take_common(std::vector<Polynomial>& a, std::vector<Polynomial>& b) {
  std::vector<Polynomial> common;
  std::erase_if(a, [&](const Polynomial& one) {
    const auto other = std::ranges::find_if(b, [&](const Polynomial& own) { return are_same(one, own); });
    if (other == b.end()) return false;
    common.push_back(one);
    b.erase(other);
    return true;
  });
  return common;
}

}  // namespace

bool are_same(const Polynomial& a, const Polynomial& b) {
  return std::ranges::equal(a, b, [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.fingerprint == other.second.fingerprint;
  });
}

Rationals::Rationals(Exprs& exprs, const std::vector<ExprId>& state)
    : exprs_(exprs),
      uses_(exprs, state),
      zero_{exprs.literal(0.0, DType::float64), 0},
      one_{exprs.literal(1.0, DType::float64), 1} {
  for (std::size_t k = 0; k < state.size(); ++k) known_[state[k]] = Rational{{{{k}, one_}}, {}};
}

std::uint64_t Rationals::fingerprint_of(ExprId id) {
  if (const auto known = fingerprints_.find(id); known != fingerprints_.end()) return known->second;
  const Expr& expr = exprs_[id];
  const auto* const literal = expr.as<Literal>() ? std::get_if<double>(&expr.as<Literal>()->value) : nullptr;
  std::uint64_t result = 0;
  if (literal && std::isfinite(*literal)) {
    int exponent = 0;
    const auto digits = static_cast<std::uint64_t>(std::ldexp(std::frexp(std::abs(*literal), &exponent), 53));
    result = compute_modulo(Op::multiply, digits % prime, power_modulo(2, prime - 1 + exponent - 53));
    if (*literal < 0) result = compute_modulo(Op::subtract, 0, result);
  } else if (is_inexact(expr.type) && is_arithmetic(expr)) {
    result = compute_modulo(expr.as<Apply>()->op, fingerprint_of(expr.operands[0]), fingerprint_of(expr.operands[1]));
  } else if (expr.is(Op::negate)) {
    result = compute_modulo(Op::subtract, 0, fingerprint_of(expr.operands[0]));
  } else if (expr.as<Convert>() && is_inexact(expr.type) && is_inexact(exprs_[expr.operands[0]].type)) {
    result = fingerprint_of(expr.operands[0]);
  } else {
    result = std::mt19937_64(static_cast<std::uint64_t>(id))() % prime;
  }
  return fingerprints_[id] = result;
}

Coefficient Rationals::apply(Op op, Coefficient a, Coefficient b) {
  if ((op == Op::multiply || op == Op::divide) && b.value == one_.value) return a;
  if ((op == Op::multiply && a.value == one_.value) || (op == Op::add && a.value == zero_.value)) return b;
  const bool negates = op == Op::subtract && a.value == zero_.value;
  return {negates ? exprs_.apply(Op::negate, b.value) : exprs_.apply(op, a.value, b.value),
          compute_modulo(op, a.fingerprint, b.fingerprint)};
}

void Rationals::add(Polynomial& total, const Monomial& monomial, Coefficient term, Op op) {
  Coefficient& own = total.try_emplace(monomial, zero_).first->second;
  own = apply(op, own, term);
  if (own.fingerprint == 0) total.erase(monomial);
}

Polynomial Rationals::product(const Polynomial& a, const Polynomial& b) {
  Polynomial total;
  for (const auto& [first, one] : a) {
    for (const auto& [second, other] : b) {
      Monomial both;
      std::ranges::merge(first, second, std::back_inserter(both), std::greater{});
      add(total, both, apply(Op::multiply, one, other), Op::add);
    }
  }
  return total;
}

Polynomial Rationals::denominator(const Rational& ratio) {
  Polynomial total = {{{}, one_}};
  for (const Polynomial& divisor : ratio.divisors) total = product(total, divisor);
  return total;
}

/// None if there is a remainder.
std::optional<Polynomial> Rationals::quotient(Polynomial dividend, const Polynomial& divisor) {
  Polynomial result;
  while (!dividend.empty()) {
    const auto [leading, coefficient] = *dividend.begin();
    if (!std::ranges::includes(leading, divisor.begin()->first, std::greater{})) return std::nullopt;
    Monomial rest;
    std::ranges::set_difference(leading, divisor.begin()->first, std::back_inserter(rest), std::greater{});
    const Coefficient factor = result[rest] = apply(Op::divide, coefficient, divisor.begin()->second);
    for (const auto& [monomial, term] : product({{rest, factor}}, divisor)) add(dividend, monomial, term, Op::subtract);
  }
  return result;
}

/// Dividing brings in a coefficient's reciprocal, so a ratio of linear functions is left as it is.
Rational Rationals::reduced(Rational ratio) {
  for (std::size_t k = ratio.divisors.size(); k-- > 0 && degree_of(ratio.numerator) > 1;) {
    if (auto rest = quotient(ratio.numerator, ratio.divisors[k])) {
      ratio.numerator = std::move(*rest);
      ratio.divisors.erase(ratio.divisors.begin() + static_cast<std::ptrdiff_t>(k));
    }
  }
  return ratio;
}

Rational Rationals::sum(Rational a, Rational b, Op op) {
  Rational total{{}, take_common(a.divisors, b.divisors)};
  total.numerator = product(a.numerator, denominator(b));
  for (const auto& [monomial, term] : product(b.numerator, denominator(a))) add(total.numerator, monomial, term, op);
  for (const Rational* const side : {&a, &b}) append(total.divisors, side->divisors);
  return total;
}

Polynomial Rationals::choice(ExprId condition, const Polynomial& a, const Polynomial& b) {
  Polynomial result = a;
  result.insert(b.begin(), b.end());
  for (auto& [monomial, chosen] : result) {
    const Coefficient one = a.contains(monomial) ? a.at(monomial) : zero_;
    const Coefficient other = b.contains(monomial) ? b.at(monomial) : zero_;
    const std::uint64_t gap = compute_modulo(Op::subtract, one.fingerprint, other.fingerprint);
    if (gap == 0) continue;
    chosen = {exprs_.select(condition, one.value, other.value),
              compute_modulo(Op::add, other.fingerprint, compute_modulo(Op::multiply, fingerprint_of(condition), gap))};
  }
  return result;
}

std::optional<Rational> Rationals::find(const Expr& expr) {
  const auto& operands = expr.operands;
  if (expr.as<Sequence>() || (expr.as<Convert>() && !is_half(expr.as<Convert>()->to))) return of(operands.back());
  const bool is_branch = expr.as<Select>() && !uses_.any(operands[0]);
  if (!is_branch && !is_arithmetic(expr) && !expr.is(Op::negate)) return std::nullopt;
  auto a = expr.is(Op::negate) ? Rational{} : of(operands[operands.size() - 2]);
  auto b = a ? of(operands.back()) : std::nullopt;
  if (!a || !b) return std::nullopt;
  if (is_branch) {
    Rational chosen{choice(operands[0], a->numerator, b->numerator), take_common(a->divisors, b->divisors)};
    if (!a->divisors.empty() || !b->divisors.empty())
      chosen.divisors.push_back(choice(operands[0], denominator(*a), denominator(*b)));
    return chosen;
  }
  if (expr.is(Op::divide)) {
    if (b->numerator.empty()) return std::nullopt;
    take_common(a->divisors, b->divisors);
    b = degree_of(b->numerator) > 0
            ? Rational{denominator(*b), {b->numerator}}
            : Rational{product(denominator(*b), {{{}, apply(Op::divide, one_, b->numerator.begin()->second)}}), {}};
  } else if (!expr.is(Op::multiply)) {
    return reduced(sum(std::move(*a), std::move(*b), expr.is(Op::add) ? Op::add : Op::subtract));
  }
  std::vector<Polynomial> factors = {a->numerator, b->numerator};
  a->divisors.insert(a->divisors.end(), b->divisors.begin(), b->divisors.end());
  take_common(factors, a->divisors);
  return reduced({denominator({{}, factors}), a->divisors});
}

std::optional<Rational> Rationals::of(ExprId id) {
  if (const auto known = known_.find(id); known != known_.end()) return known->second;
  if (kind_of(exprs_[id].type) != Kind::real) return std::nullopt;
  if (!uses_.any(id)) {
    Rational constant;
    add(constant.numerator, {}, {exprs_.convert(id, DType::float64), fingerprint_of(id)}, Op::add);
    return constant;
  }
  const auto found = find(exprs_[id]);
  const auto is_small = [](const Polynomial& one) { return degree_of(one) <= most_degree && one.size() <= most_terms; };
  const auto is_linear = [](const Polynomial& one) { return degree_of(one) == 1; };
  const bool fits = found && is_small(found->numerator) && found->divisors.size() <= 2 &&
                    all_of(found->divisors, is_linear) &&
                    (degree_of(found->numerator) <= 2 || found->numerator.size() <= most_degree + 1);
  return known_[id] = fits ? found : std::nullopt;
}

}  // namespace ricci
