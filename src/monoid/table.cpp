#include "ir/substitute.hpp"
#include "monoid/monoid.hpp"
#include "monoid/reachable.hpp"

namespace ricci {
namespace {

/// A vector is a state itself, and takes the user's own step. States are numbered by the positions of their values.
class TransitionTables final : public Monoid {
 public:
  TransitionTables(Program& program, const Recurrence& recurrence, const std::vector<std::vector<Scalar>>& values)
      : program_(program), exprs_(program.exprs), state_(recurrence.state()), next_(recurrence.next_state()) {
    probes = 1;
    for (const std::vector<Scalar>& own : values) {
      const DType type = exprs_[state_[values_.size()]].type;
      Vector& literals = values_.emplace_back();
      for (const Scalar& value : own) literals.push_back(exprs_.literal(value, type));
      probes *= std::ssize(own);
    }
    is_exact = true;
    description = concat("a table of ", probes, " states");
  }

  Vector basis(ExprId probe) override {
    Vector vector;
    for (const Vector& own : values_) {
      const ExprId count = exprs_.integer(std::ssize(own));
      vector.push_back(chosen(exprs_.apply(Op::modulo, probe, count), own));
      probe = exprs_.apply(Op::floor_divide, probe, count);
    }
    return vector;
  }

  Vector lift(const Vector& state) override { return state; }
  Vector finish(const Vector& vector) override { return vector; }

  Vector advance(const Vector& vector) override {
    std::map<ExprId, ExprId> values;
    for (std::size_t k = 0; k < state_.size(); ++k) values[state_[k]] = vector[k];
    Rewrite step = replacing(program_, std::move(values));
    Vector next;
    for (const ExprId id : next_) next.push_back(step(id));
    return next;
  }

  Vector apply(const Summary& summary, const Vector& vector) override {
    ExprId number = exprs_.integer(0);
    for (std::size_t k = vector.size(); k-- > 0;) {
      number = exprs_.apply(Op::add, exprs_.apply(Op::multiply, number, exprs_.integer(std::ssize(values_[k]))),
                            position_of(vector[k], values_[k]));
    }
    // A few entries are all read ahead, so that no step waits for memory.
    const bool is_small = probes * std::ssize(vector) <= static_cast<std::int64_t>(budget::fetched_accesses);
    Vector next;
    for (std::size_t k = 0; k < vector.size(); ++k) {
      Vector entries;
      for (std::int64_t probe = 0; is_small && probe < probes; ++probe)
        entries.push_back(summary(exprs_.integer(probe), k));
      next.push_back(is_small ? chosen(number, entries) : summary(number, k));
    }
    return next;
  }

 private:
  ExprId chosen(ExprId position, const Vector& items) {
    ExprId result = items[0];
    for (std::int64_t k = 1; k < std::ssize(items); ++k)
      result = exprs_.select(exprs_.apply(Op::equal, position, exprs_.integer(k)), items[k], result);
    return result;
  }

  /// Any other value counts as one of them.
  ExprId position_of(ExprId value, const Vector& values) {
    const ExprId last = exprs_.integer(std::ssize(values) - 1);
    if (is_integer(exprs_[value].type) && exprs_.convert(values.back(), DType::int64) == last)
      return exprs_.apply(Op::min, exprs_.apply(Op::max, exprs_.convert(value, DType::int64), exprs_.integer(0)), last);
    ExprId position = exprs_.integer(0);
    for (std::int64_t k = 1; k < std::ssize(values); ++k)
      position = exprs_.select(is_same(value, values[k]), exprs_.integer(k), position);
    return position;
  }

  /// A zero's sign counts.
  ExprId is_same(ExprId value, ExprId literal) {
    const DType type = exprs_[value].type;
    const ExprId equal = exprs_.apply(Op::equal, value, literal);
    if (kind_of(type) != Kind::real) return equal;
    const auto sign_of = [&](ExprId id) { return exprs_.apply(Op::copysign, exprs_.literal(1.0, type), id); };
    return exprs_.apply(Op::bit_and, equal, exprs_.apply(Op::equal, sign_of(value), sign_of(literal)));
  }

  Program& program_;
  Exprs& exprs_;
  Vector state_;
  Vector next_;
  std::vector<Vector> values_;  ///< of each held value
};

}  // namespace

std::unique_ptr<Monoid> find_table(Program& program, Sizes& sizes, const Recurrence& recurrence,
                                   std::int64_t most_states) {
  const auto values = reachable_values(program, sizes, recurrence, most_states);
  if (!values || all_of(*values, [](const auto& own) { return own.size() == 1; })) return nullptr;
  return std::make_unique<TransitionTables>(program, recurrence, *values);
}

}  // namespace ricci
