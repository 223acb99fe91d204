#include <cmath>

#include "classify/algebra.hpp"
#include "ir/arithmetic.hpp"
#include "ir/substitute.hpp"
#include "monoid/monoid.hpp"

namespace ricci {
namespace {

/// Takes a step that has an algebra on some other kind of number than its own.
class AlgebraMonoid : public Monoid {
 public:
  AlgebraMonoid(Program& program, const Recurrence& recurrence, Algebra algebra)
      : program_(program),
        state_(recurrence.state()),
        next_(recurrence.next_state()),
        algebra_(std::move(algebra)),
        own_(exprs_[state_[0]].type) {
    description = to_string(algebra_, state_.size());
    probes = 1;
    is_native = true;
    is_exact = ricci::is_exact(algebra_, own_);
  }

 protected:
  using OnConstant = std::function<ExprId(ExprId)>;
  /// Gets new values for the operands that depend on the state, and any other as it is.
  using OnMove = std::function<ExprId(Move, ExprId of, ExprId with)>;

  Vector step(const Vector& state, const OnConstant& on_constant, const OnMove& on_move) {
    std::map<ExprId, ExprId> known;
    for (std::size_t k = 0; k < state_.size(); ++k) known[state_[k]] = state[k];
    const std::function<ExprId(ExprId)> follow = [&](ExprId id) {
      if (known.contains(id)) return known[id];
      const Expr& expr = exprs_[id];
      if (!algebra_.has_state(id)) return on_constant(id);
      if (expr.as<Sequence>()) return follow(expr.operands.back());
      if (algebra_.passes.contains(id)) {
        const ExprId chosen = follow(expr.operands[1]);
        return known[id] = exprs_.select(expr.operands[0], chosen, follow(expr.operands[2]));
      }
      const auto& [move, of, with] = algebra_.terms.at(id);
      const ExprId own = follow(of);
      if (move == Move::same) return own;
      return known[id] = on_move(move, own, move == Move::plus ? follow(*with) : with.value_or(own));
    };
    Vector next;
    for (const ExprId id : next_) next.push_back(follow(id));
    return next;
  }

  ExprId operate(Op op, ExprId own, ExprId with) {
    return exprs_.apply(op, own, exprs_.convert(with, exprs_[own].type));
  }

  Program& program_;
  Exprs& exprs_ = program_.exprs;
  Vector state_;
  Vector next_;
  Algebra algebra_;
  DType own_;
};

/// A vector is the state in the widest type of its kind, and then a factor for the terms without the state.
class AffineMaps final : public AlgebraMonoid {
 public:
  AffineMaps(Program& program, const Recurrence& recurrence, Algebra algebra)
      : AlgebraMonoid(program, recurrence, std::move(algebra)) {
    probes = std::ssize(state_) + 1;
    never_forgets = algebra_.is_constant && (algebra_.only_adds || algebra_.only_scales);
  }

  Vector basis(ExprId probe) override {
    Vector vector;
    for (std::int64_t k = 0; k < probes; ++k) {
      const ExprId other = k + 1 < probes ? exprs_.literal(neutral(Op::add, wide_), wide_) : zero_;
      vector.push_back(exprs_.select(exprs_.apply(Op::equal, probe, exprs_.integer(k)), one_, other));
    }
    return vector;
  }

  Vector lift(const Vector& state) override {
    Vector vector = converted(exprs_, state, state.size(), wide_);
    vector.push_back(one_);
    return vector;
  }

  Vector finish(const Vector& vector) override { return converted(exprs_, vector, state_.size(), own_); }

  Vector advance(const Vector& vector) override {
    const ExprId factor = vector.back();
    const auto term = [&](ExprId value) { return factor == zero_ ? zero_ : times(factor, value); };
    Vector next = step(vector, term, [&](Move move, ExprId of, ExprId with) {
      if (move == Move::shifted) return factor == zero_ ? of : operate(Op::add, of, term(with));
      if (move == Move::negated) return exprs_.apply(Op::negate, of);
      return operate(move == Move::plus ? Op::add : move == Move::scaled ? Op::multiply : Op::divide, of, with);
    });
    next.push_back(factor);
    return next;
  }

  std::optional<Vector> leap(const Vector& vector, ExprId steps) override {
    if (vector != Vector{one_, zero_} || !algebra_.is_constant || wide_ == DType::complex128) return std::nullopt;
    return Vector{operate(Op::power, advance(vector)[0], steps), zero_};
  }

  Vector apply(const Summary& summary, const Vector& vector) override {
    Vector next;
    for (std::size_t k = 0; k < state_.size(); ++k) {
      ExprId total = times(vector.back(), summary(exprs_.integer(probes - 1), k));
      for (std::int64_t probe = 0; probe + 1 < probes; ++probe)
        total = exprs_.apply(Op::add, total, times(vector[probe], summary(exprs_.integer(probe), k)));
      next.push_back(total);
    }
    next.push_back(vector.back());
    return next;
  }

 private:
  ExprId times(ExprId factor, ExprId value) {
    return factor == one_ ? exprs_.convert(value, wide_) : operate(Op::multiply, factor, value);
  }

  DType wide_ = widest(kind_of(own_));
  ExprId zero_ = exprs_.literal(0.0, wide_);
  ExprId one_ = exprs_.literal(1.0, wide_);
};

/// A vector is an operand, and whether the state is still the other: a branch may have dropped it.
class Operands final : public AlgebraMonoid {
 public:
  using AlgebraMonoid::AlgebraMonoid;

  Vector basis(ExprId /*probe*/) override {
    return {exprs_.literal(neutral(algebra_.op, own_), own_), program_.always};
  }
  Vector lift(const Vector& state) override { return {state[0], exprs_.boolean(false)}; }
  Vector finish(const Vector& vector) override { return {vector[0]}; }

  Vector advance(const Vector& vector) override {
    const ExprId keeps = step(
        {program_.always}, [&](ExprId) { return exprs_.boolean(false); },
        [](Move, ExprId of, ExprId) { return of; })[0];
    return {replacing(program_, {{state_[0], vector[0]}})(next_[0]),
            keeps == program_.always ? vector[1] : exprs_.apply(Op::bit_and, vector[1], keeps)};
  }

  Vector apply(const Summary& summary, const Vector& vector) override {
    const ExprId operand = summary(exprs_.integer(0), 0);
    const ExprId keeps = summary(exprs_.integer(0), 1);
    return {exprs_.select(keeps, exprs_.apply(algebra_.op, vector[0], operand), operand),
            exprs_.apply(Op::bit_and, vector[1], keeps)};
  }
};

/// A vector is what the least and the greatest state have become, and the shift of those in between, in float64.
class ClampedSums final : public AlgebraMonoid {
 public:
  using AlgebraMonoid::AlgebraMonoid;

  Vector basis(ExprId /*probe*/) override { return {real(-HUGE_VAL), real(HUGE_VAL), real(0)}; }
  Vector lift(const Vector& state) override { return {widened(state[0]), widened(state[0]), real(0)}; }
  Vector finish(const Vector& vector) override { return {exprs_.convert(vector[0], own_)}; }

  Vector advance(const Vector& vector) override {
    const auto bound = [&](ExprId start) {
      return step(
          {start}, [&](ExprId value) { return widened(value); },
          [&](Move move, ExprId of, ExprId with) {
            return operate(move == Move::shifted ? Op::add : move == Move::at_least ? Op::max : Op::min, of, with);
          })[0];
    };
    const Vector shift = step(
        {vector[2]}, [&](ExprId) { return real(0); },
        [&](Move move, ExprId of, ExprId with) { return move == Move::shifted ? operate(Op::add, of, with) : of; });
    return {bound(vector[0]), bound(vector[1]), shift[0]};
  }

  Vector apply(const Summary& summary, const Vector& vector) override {
    const auto own = [&](std::size_t k) { return summary(exprs_.integer(0), k); };
    const auto shifted = [&](ExprId value) { return operate(Op::add, value, own(2)); };
    const auto clamped = [&](ExprId value) {
      return operate(Op::min, operate(Op::max, shifted(value), own(0)), own(1));
    };
    return {clamped(vector[0]), clamped(vector[1]), shifted(vector[2])};
  }

 private:
  ExprId real(double value) { return exprs_.literal(value, DType::float64); }
  ExprId widened(ExprId value) { return exprs_.convert(value, DType::float64); }
};

}  // namespace

std::unique_ptr<Monoid> find_native(Program& program, const Recurrence& recurrence) {
  const auto found = find_algebra(program, recurrence.state(), recurrence.next_state(), recurrence.time.index);
  const auto* const algebra = std::get_if<Algebra>(&found);
  if (!algebra) return nullptr;
  if (algebra->family == Algebra::Family::linear) return std::make_unique<AffineMaps>(program, recurrence, *algebra);
  if (algebra->family == Algebra::Family::clamped) return std::make_unique<ClampedSums>(program, recurrence, *algebra);
  return std::make_unique<Operands>(program, recurrence, *algebra);
}

}  // namespace ricci
