#pragma once

#include <map>
#include <utility>

#include "ir/linear.hpp"
#include "ir/sizes.hpp"

namespace ricci {

/// Which of two iterations of a statement an expression is taken in.
enum class Iteration : std::uint8_t { one, other };

/// Asks one question about integer expressions. Whatever it cannot express becomes a free unknown, so "possible" may be
/// wrong, and "impossible" is not. Mentioning an index assumes that it is within its range.
///
/// With sizes, it allows for arithmetic that wraps. Without, it answers for all sizes at which formulas do not wrap.
class Prover {
 public:
  explicit Prover(const Program& program, Sizes* sizes = nullptr) : program_(program), sizes_(sizes) {}

  /// From here on, the two iterations may be in different steps of a block.
  void let_steps_differ() { steps_differ_ = true; }

  Linear value(ExprId id, Iteration iteration = Iteration::one);
  Linear value(IndexId index, Iteration iteration = Iteration::one);
  /// What follows from a boolean expression being `truth`.
  Claim holds(ExprId id, bool truth, Iteration iteration = Iteration::one);

  [[nodiscard]] bool possible(Claim claim) const { return may_hold(std::move(claim) && facts_); }

 private:
  Linear fresh() { return Linear::unknown(++unknowns_); }
  void assume(const Claim& fact) { facts_ = std::move(facts_) && fact; }
  Linear express(ExprId id, Iteration iteration);
  Linear express_apply(const Expr& expr, Iteration iteration);
  Linear quotient(const Linear& a, std::int64_t divisor);
  Linear opaque(DType type);
  double magnitude(ExprId id);

  const Program& program_;
  Sizes* sizes_;
  bool steps_differ_ = false;
  Claim facts_;
  std::size_t unknowns_ = 0;
  int budget_ = 400;  ///< nodes that may still be expressed
  std::map<std::pair<ExprId, Iteration>, Linear> values_;
  std::map<std::pair<IndexId, Iteration>, Linear> indices_;
  std::map<std::pair<std::vector<std::int64_t>, std::int64_t>, Linear> quotients_;
  std::map<ExprId, double> magnitudes_;
};

}  // namespace ricci
