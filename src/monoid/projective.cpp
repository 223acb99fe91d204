#include <cmath>

#include "monoid/monoid.hpp"
#include "monoid/rational.hpp"

namespace ricci {
namespace {

/// A vector is the state's numerators, their denominator, and the exponent of a power of two that all have been divided
/// by to stay in range. Only a summary's columns need that, as they must keep their proportions.
class ProjectiveMaps final : public Monoid {
 public:
  /// `rows` has each numerator of the next state, and last the denominator.
  ProjectiveMaps(Exprs& exprs, std::vector<Polynomial> rows, Vector state)
      : exprs_(exprs), rows_(std::move(rows)), state_(std::move(state)) {
    may_amplify = degree_of(rows_.back()) > 0;
    const bool has_constants = any_of(rows_, [](const Polynomial& row) { return row.contains({}); });
    probes = static_cast<std::int64_t>(order_) + (has_constants ? 1 : 0);
    description = degree_of(rows_.back()) == 0 ? concat("linear in ", order_, " values")
                  : order_ == 1                ? "a Möbius map"
                                               : concat("projective in ", order_, " values");
  }

  Vector basis(ExprId probe) override {
    Vector vector;
    for (std::size_t k = 0; k <= order_; ++k) {
      const ExprId is_own = exprs_.apply(Op::equal, probe, exprs_.integer(static_cast<std::int64_t>(k)));
      vector.push_back(exprs_.select(is_own, real(1), real(0)));
    }
    vector.push_back(real(0));
    return vector;
  }

  Vector lift(const Vector& state) override {
    Vector vector = converted(exprs_, state, state.size(), DType::float64);
    vector.insert(vector.end(), {real(1), real(0)});
    if (order_ > 1) return vector;
    // A pole is a point like any other.
    const ExprId is_pole = exprs_.apply(Op::isinf, vector[0]);
    return {exprs_.select(is_pole, real(1), vector[0]), exprs_.select(is_pole, real(0), real(1)), real(0)};
  }

  Vector finish(const Vector& vector) override {
    Vector state;
    for (std::size_t k = 0; k < order_; ++k)
      state.push_back(exprs_.convert(exprs_.apply(Op::divide, vector[k], vector[order_]), type_));
    return state;
  }

  Vector advance(const Vector& vector) override {
    Vector next;
    for (const Polynomial& row : rows_) {
      std::optional<ExprId> total;
      for (const auto& [monomial, coefficient] : row)
        total = multiply_add(coefficient.value, vector[monomial.empty() ? order_ : monomial[0]], total);
      next.push_back(total.value_or(real(0)));
    }
    next.push_back(vector.back());
    return rescaled(std::move(next));
  }

  Vector apply(const Summary& summary, const Vector& vector) override {
    Vector exponents;
    ExprId highest = real(-HUGE_VAL);
    for (std::int64_t probe = 0; probe < probes; ++probe) {
      const ExprId is_unused = exprs_.apply(Op::equal, vector[probe], real(0));
      exponents.push_back(exprs_.select(is_unused, real(-0x1p60), summary(exprs_.integer(probe), order_ + 1)));
      highest = probe == 0 ? exponents[0] : exprs_.apply(Op::max, highest, exponents.back());
    }
    std::vector<std::optional<ExprId>> totals(order_ + 1);
    for (std::int64_t probe = 0; probe < probes; ++probe) {
      const ExprId weight = exprs_.apply(Op::multiply, vector[probe],
                                         exprs_.apply(Op::exp2, exprs_.apply(Op::subtract, exponents[probe], highest)));
      for (std::size_t k = 0; k <= order_; ++k)
        totals[k] = multiply_add(weight, summary(exprs_.integer(probe), k), totals[k]);
    }
    Vector next;
    for (const auto& total : totals) next.push_back(total.value());
    next.push_back(exprs_.apply(Op::add, vector.back(), highest));
    return rescaled(rescaled(std::move(next)));
  }

  std::optional<ExprId> amplifies() override { return order_ == 1 ? is_steep() : has_negatives(); }

 private:
  static constexpr int notch = 128;

  /// Whether a Möbius map enlarges both absolute and relative errors.
  ExprId is_steep() {
    const ExprId state = exprs_.convert(state_[0], DType::float64);
    const auto entry = [&](std::size_t row, bool is_constant) {
      for (const auto& [monomial, coefficient] : rows_[row]) {
        if (monomial.empty() == is_constant) return coefficient.value;
      }
      return real(0);
    };
    const auto times = [&](ExprId a, ExprId b) { return exprs_.apply(Op::multiply, a, b); };
    const auto exceeds = [&](ExprId a, ExprId b) {
      return exprs_.apply(Op::less, times(exprs_.apply(Op::abs, b), real(1 + 0x1p-30)), exprs_.apply(Op::abs, a));
    };
    const ExprId numerator = multiply_add(entry(0, false), state, entry(0, true));
    const ExprId denominator = multiply_add(entry(1, false), state, entry(1, true));
    const ExprId determinant =
        exprs_.apply(Op::subtract, times(entry(0, false), entry(1, true)), times(entry(0, true), entry(1, false)));
    return exprs_.apply(Op::bit_and, exceeds(determinant, times(denominator, denominator)),
                        exceeds(times(determinant, state), times(numerator, denominator)));
  }

  /// Without any, nothing cancels, and the ratios of the state's values come no further apart (Birkhoff, 1957).
  ExprId has_negatives() {
    Vector pending = state_;
    for (const Polynomial& row : rows_) {
      for (const auto& term : row) pending.push_back(term.second.value);
    }
    std::set<ExprId> seen;
    std::array<ExprId, 2> found = {exprs_.boolean(false), exprs_.boolean(false)};
    while (!pending.empty()) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (!seen.insert(id).second) continue;
      const Expr& expr = exprs_[id];
      if (expr.is(Op::add) || expr.is(Op::multiply) || expr.is(Op::divide) ||
          (expr.as<Convert>() && kind_of(exprs_[expr.operands[0]].type) == Kind::real)) {
        append(pending, expr.operands);
        continue;
      }
      // What is the same in all steps is kept together, so that it is tested once.
      ExprId& some = found[expr.free.empty() && !contains(state_, id) ? 0 : 1];
      some = exprs_.apply(Op::bit_or, some, exprs_.apply(Op::less, id, exprs_.literal(0.0, expr.type)));
    }
    return exprs_.apply(Op::bit_or, found[0], found[1]);
  }

  ExprId real(double value) { return exprs_.literal(value, DType::float64); }

  ExprId multiply_add(ExprId factor, ExprId value, std::optional<ExprId> total) {
    if (factor == real(1)) return total ? exprs_.apply(Op::add, *total, value) : value;
    if (!total) return exprs_.apply(Op::multiply, factor, value);
    return exprs_.apply(Op::add, *total,
                        exprs_.make(Apply{Op::multiply, Rounding::fused}, DType::float64, {factor, value}));
  }

  Vector rescaled(Vector vector) {
    ExprId size = exprs_.apply(Op::abs, vector[0]);
    for (std::size_t k = 1; k <= order_; ++k) size = exprs_.apply(Op::add, size, exprs_.apply(Op::abs, vector[k]));
    const ExprId is_large = exprs_.apply(Op::less, real(std::ldexp(1, notch)), size);
    const ExprId is_small = exprs_.apply(Op::less, size, real(std::ldexp(1, -notch)));
    const auto by_size = [&](double large, double small, double other) {
      return exprs_.select(is_large, real(large), exprs_.select(is_small, real(small), real(other)));
    };
    const ExprId factor = by_size(std::ldexp(1, -notch), std::ldexp(1, notch), 1);
    for (std::size_t k = 0; k <= order_; ++k) vector[k] = exprs_.apply(Op::multiply, vector[k], factor);
    vector.back() = exprs_.apply(Op::add, vector.back(), by_size(notch, -notch, 0));
    return vector;
  }

  Exprs& exprs_;
  std::vector<Polynomial> rows_;
  Vector state_;
  std::size_t order_ = state_.size();
  DType type_ = exprs_[state_[0]].type;
};

}  // namespace

std::unique_ptr<Monoid> find_projective(Program& program, const Recurrence& recurrence) {
  Rationals rationals(program.exprs, recurrence.state());
  std::vector<Rational> ratios;
  Rational common;
  for (std::size_t k = 0; k < recurrence.order(); ++k) {
    const auto ratio = rationals.of(recurrence.steady.next[k]);
    if (!ratio || ratio->divisors.size() > 1) return nullptr;
    if (!ratio->divisors.empty()) common = *ratio;
    ratios.push_back(*ratio);
  }
  const Polynomial denominator = rationals.denominator(common);
  std::vector<Polynomial> rows;
  for (const Rational& ratio : ratios) {
    if (!ratio.divisors.empty() && !are_same(ratio.divisors[0], denominator)) return nullptr;
    rows.push_back(ratio.divisors.empty() ? rationals.product(ratio.numerator, denominator) : ratio.numerator);
    if (degree_of(rows.back()) > 1) return nullptr;
  }
  rows.push_back(denominator);
  return std::make_unique<ProjectiveMaps>(program.exprs, std::move(rows), recurrence.state());
}

}  // namespace ricci
