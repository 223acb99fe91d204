#pragma once

#include <map>
#include <optional>

#include "classify/state_uses.hpp"

namespace ricci {

/// A float64 expression without the state. Its fingerprint is its value modulo a prime, at arbitrary values of all that
/// is not arithmetic, so that one which is 0 for any data is known to be (Schwartz, 1980).
struct Coefficient {
  ExprId value{};
  std::uint64_t fingerprint = 0;
};

/// The numbers of the state's values that a term multiplies, greatest first.
using Monomial = std::vector<std::size_t>;
struct ByDegree {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : a > b;
  }
};
/// Its leading term comes first.
using Polynomial = std::map<Monomial, Coefficient, ByDegree>;

[[nodiscard]] inline std::size_t degree_of(const Polynomial& polynomial) {
  return polynomial.empty() ? 0 : polynomial.begin()->first.size();
}
[[nodiscard]] bool are_same(const Polynomial& a, const Polynomial& b);

struct Rational {
  Polynomial numerator;
  std::vector<Polynomial> divisors;  ///< none is a constant
};

/// Writes real expressions as ratios of polynomials in a recurrence's state, and cancels what it can. A branch whose
/// condition is without the state goes into the coefficients.
class Rationals {
 public:
  Rationals(Exprs& exprs, const std::vector<ExprId>& state);

  /// None if it is no such ratio, or has too many terms.
  std::optional<Rational> of(ExprId id);
  Polynomial product(const Polynomial& a, const Polynomial& b);
  Polynomial denominator(const Rational& ratio);

 private:
  std::optional<Rational> find(const Expr& expr);
  std::uint64_t fingerprint_of(ExprId id);
  Coefficient apply(Op op, Coefficient a, Coefficient b);
  void add(Polynomial& total, const Monomial& monomial, Coefficient term, Op op);
  std::optional<Polynomial> quotient(Polynomial dividend, const Polynomial& divisor);
  Rational sum(Rational a, Rational b, Op op);
  Rational reduced(Rational ratio);
  Polynomial choice(ExprId condition, const Polynomial& a, const Polynomial& b);

  Exprs& exprs_;
  StateUses uses_;
  Coefficient zero_;
  Coefficient one_;
  std::map<ExprId, std::optional<Rational>> known_;
  std::map<ExprId, std::uint64_t> fingerprints_;
};

}  // namespace ricci
