#include <cmath>
#include <map>

#include "classify/algebra.hpp"
#include "classify/state_uses.hpp"
#include "classify/unroll.hpp"
#include "ir/substitute.hpp"
#include "monoid/monoid.hpp"

namespace ricci {
namespace {

struct Semiring {
  Op plus;
  Op times;
  std::string_view name;
};

/// A vector is the state, and then a value that each term without the state is multiplied by. An infinity stands for a
/// term that is absent. Integers are held in float64.
class SemiringMatrices final : public Monoid {
 public:
  SemiringMatrices(Program& program, const Recurrence& recurrence, Semiring semiring)
      : program_(program),
        exprs_(program.exprs),
        semiring_(semiring),
        state_(recurrence.state()),
        next_(recurrence.next_state()),
        uses_(exprs_, state_),
        own_(exprs_[state_[0]].type),
        type_(is_integer(own_) || semiring.times == Op::multiply ? DType::float64 : own_),
        absent_(exprs_.literal(semiring.plus == Op::min ? HUGE_VAL : -HUGE_VAL, type_)),
        unit_(exprs_.literal(semiring.times == Op::multiply ? 1.0 : 0.0, type_)) {}

  /// Returns whether the step is one of these.
  bool find(const MonoidOptions& options) {
    for (ExprId& next : next_) next = without_best_position(next);
    advance(lift(state_));
    probes = std::ssize(state_) + (has_constants_ ? 1 : 0);
    is_exact = is_integer(own_);
    never_forgets = !has_constants_;
    warms_up = never_forgets && options.may_warm_up && probes > options.most_probes;
    if (warms_up) probes = 1;
    description =
        concat("linear over ", semiring_.name, state_.size() > 1 ? concat(" in ", state_.size(), " values") : "");
    return fits_;
  }

  Vector basis(ExprId probe) override {
    Vector vector;
    for (std::int64_t k = 0; k <= std::ssize(state_); ++k)
      vector.push_back(exprs_.select(exprs_.apply(Op::equal, probe, exprs_.integer(k)), unit_, absent_));
    return vector;
  }

  Vector lift(const Vector& state) override {
    Vector vector = converted(exprs_, state, state.size(), type_);
    vector.push_back(unit_);
    return vector;
  }

  Vector finish(const Vector& vector) override { return converted(exprs_, vector, state_.size(), own_); }

  Vector advance(const Vector& vector) override {
    followed_.clear();
    for (std::size_t k = 0; k < state_.size(); ++k) followed_[state_[k]] = vector[k];
    constant_ = vector.back();
    Vector next;
    for (const ExprId id : next_) next.push_back(follow(id));
    next.push_back(constant_);
    return next;
  }

  Vector apply(const Summary& summary, const Vector& vector) override {
    Vector next(vector.size(), absent_);
    const Vector weights = warms_up ? Vector{total(vector)} : vector;
    for (std::size_t k = 0; k < next.size(); ++k) {
      for (std::int64_t probe = 0; probe < probes; ++probe) {
        const ExprId factor = summary(exprs_.integer(probe), k);
        next[k] = plus(next[k], unless_absent(factor, times(weights[probe], factor)));
      }
    }
    return next;
  }

  Vector probe_from(const Vector& warmed) override {
    Vector probe = warmed;
    for (std::size_t k = 0; k < state_.size(); ++k) probe[k] = times(warmed[k], total(warmed), true);
    return probe;
  }

 private:
  /// Proposes that a value which the state reaches through one argmax is the greatest over that one's positions.
  ExprId without_best_position(ExprId next) {
    if (is_integer(own_) || semiring_.plus == Op::logaddexp) return next;
    std::set<ExprId> positions;
    std::set<ExprId> seen;
    for (Vector pending = {next}; !pending.empty();) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (!uses_.any(id) || !seen.insert(id).second) continue;
      const Expr& expr = exprs_[id];
      if (expr.as<Select>() && is_integer(expr.type)) positions.insert(id);
      if (!positions.contains(id)) append(pending, expr.operands);
    }
    if (positions.size() != 1) return next;

    const auto choice = written_out_choice(exprs_, *positions.begin());
    if (!choice || choice->extreme != semiring_.plus) return next;
    std::optional<ExprId> best;
    for (const ExprId position : choice->positions) {
      const ExprId value = replacing(program_, {{*positions.begin(), position}})(next);
      best = best ? exprs_.apply(semiring_.plus, *best, value) : value;
    }
    return best.value();
  }

  ExprId total(const Vector& vector) {
    ExprId all = absent_;
    for (std::size_t k = 0; k < state_.size(); ++k) all = plus(all, vector[k]);
    return all;
  }

  ExprId plus(ExprId a, ExprId b) { return a == absent_ ? b : b == absent_ ? a : exprs_.apply(semiring_.plus, a, b); }

  ExprId unless_absent(ExprId term, ExprId value) {
    return semiring_.times == Op::add ? value : exprs_.select(exprs_.apply(Op::equal, term, absent_), absent_, value);
  }

  ExprId times(ExprId term, ExprId factor, bool inverts = false) {
    const Op inverse = semiring_.times == Op::add ? Op::subtract : Op::divide;
    return unless_absent(term, exprs_.apply(inverts ? inverse : semiring_.times, term, exprs_.convert(factor, type_)));
  }

  ExprId misfit() {
    fits_ = false;
    return absent_;
  }

  ExprId follow(ExprId id) {
    if (const auto known = followed_.find(id); known != followed_.end()) return known->second;
    if (uses_.any(id)) return followed_[id] = fits_ ? follow_anew(exprs_[id]) : absent_;
    if (exprs_.convert(id, type_) == absent_) return absent_;
    has_constants_ = true;
    return times(constant_, id);
  }

  ExprId follow_anew(const Expr& expr) {
    const auto& operands = expr.operands;
    if (kind_of(expr.type) != kind_of(own_)) return misfit();
    if (expr.as<Sequence>() || expr.as<Convert>()) return follow(operands.back());
    // A NaN that data replace is one that the state really holds, as before a first value.
    if (expr.as<Select>() && exprs_[operands[0]].is(Op::isnan) && exprs_[operands[0]].operands[0] == operands[2] &&
        exprs_[operands[1]].as<Literal>())
      return follow(operands[2]);
    const bool is_branch = expr.as<Select>() && !uses_.any(operands[0]);
    const bool is_sum = expr.is(semiring_.plus) || extreme_spelled_by(exprs_, expr) == semiring_.plus ||
                        (expr.is(Op::fmax) && semiring_.plus == Op::max) ||
                        (expr.is(Op::fmin) && semiring_.plus == Op::min);
    if (is_branch || is_sum) {
      const ExprId first = follow(operands[operands.size() - 2]);
      const ExprId second = follow(operands.back());
      return is_branch ? exprs_.select(operands[0], first, second) : plus(first, second);
    }
    if (semiring_.plus == Op::logaddexp) {
      if (expr.is(Op::log)) return follow_exponential(operands[0]);
      if (const auto plain = without_shift(expr)) return follow(*plain);
    }
    const bool inverts = expr.is(semiring_.times == Op::add ? Op::subtract : Op::divide);
    if (!inverts && !expr.is(semiring_.times)) return misfit();
    const std::size_t own = uses_.any(operands[0]) ? 0 : 1;
    if (uses_.any(operands[1 - own]) || (inverts && own == 1)) return misfit();
    ExprId factor = exprs_.convert(operands[1 - own], type_);
    // A negative factor would turn a maximum into a minimum.
    if (semiring_.times == Op::multiply) {
      factor = exprs_.select(exprs_.apply(Op::less, factor, exprs_.literal(0.0, type_)),
                             exprs_.literal(std::nan(""), type_), factor);
    }
    return times(follow(operands[own]), factor, inverts);
  }

  /// The logarithm of a sum of exponentials.
  ExprId follow_exponential(ExprId id) {
    const Expr& expr = exprs_[id];
    const auto& operands = expr.operands;
    if (id == exprs_.literal(0.0, expr.type)) return absent_;
    if (!uses_.any(id)) return follow(exprs_.apply(Op::log, id));
    if (expr.is(Op::exp)) return follow(operands[0]);
    if (expr.is(Op::add)) {
      const ExprId first = follow(exprs_.apply(Op::log, operands[0]));
      return plus(first, follow(exprs_.apply(Op::log, operands[1])));
    }
    const std::size_t own = !operands.empty() && uses_.any(operands[0]) ? 0 : 1;
    if (!expr.is(Op::multiply) || uses_.any(operands[1 - own])) return misfit();
    return times(follow(exprs_.apply(Op::log, operands[own])), exprs_.apply(Op::log, operands[1 - own]));
  }

  /// `m + log(sum(exp(v - m)))` is the same for any `m`.
  std::optional<ExprId> without_shift(const Expr& sum) {
    if (!sum.is(Op::add) || !all_of(sum.operands, [&](ExprId id) { return uses_.any(id); })) return std::nullopt;
    const std::size_t own = exprs_[sum.operands[0]].is(Op::log) ? 0 : 1;
    if (!exprs_[sum.operands[own]].is(Op::log)) return std::nullopt;
    // The other side may have constants beside the shift.
    ExprId shift = sum.operands[1 - own];
    while (exprs_[shift].is(Op::add) && !all_of(exprs_[shift].operands, [&](ExprId id) { return uses_.any(id); }))
      shift = exprs_[shift].operands[uses_.any(exprs_[shift].operands[0]) ? 0 : 1];
    const auto is_shifted = [&](const Expr& expr) { return expr.is(Op::subtract) && expr.operands[1] == shift; };
    const auto escapes = [&](const Expr& expr) {
      return expr.is(Op::exp) && uses_.any(expr.operands[0]) && !exprs_.any_under(expr.operands[0], is_shifted);
    };
    if (exprs_.any_under(sum.operands[own], escapes)) return std::nullopt;
    Rewrite unshifted = replacing(program_, {{shift, exprs_.literal(0.0, sum.type)}});
    return exprs_.apply(Op::add, unshifted(sum.operands[0]), unshifted(sum.operands[1]));
  }

  Program& program_;
  Exprs& exprs_;
  Semiring semiring_;
  Vector state_;
  Vector next_;
  StateUses uses_;
  DType own_;
  DType type_;  ///< of a vector
  ExprId absent_;
  ExprId unit_;
  ExprId constant_{};
  std::map<ExprId, ExprId> followed_;
  bool has_constants_ = false;
  bool fits_ = true;
};

}  // namespace

std::unique_ptr<Monoid> find_semiring(Program& program, const Recurrence& recurrence, const MonoidOptions& options) {
  constexpr std::array semirings = {Semiring{Op::max, Op::add, "max-plus"}, Semiring{Op::min, Op::add, "min-plus"},
                                    Semiring{Op::logaddexp, Op::add, "log-sum-exp"},
                                    Semiring{Op::max, Op::multiply, "max-times"}};
  const bool is_integral = is_integer(program[recurrence.held[0].load].type);
  for (const Semiring& semiring : std::span(semirings).first(is_integral ? 2 : semirings.size())) {
    auto matrices = std::make_unique<SemiringMatrices>(program, recurrence, semiring);
    if (matrices->find(options)) return matrices;
  }
  return nullptr;
}

}  // namespace ricci
