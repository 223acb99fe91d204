#include "monoid/reachable.hpp"

#include <map>

#include "classify/state_uses.hpp"
#include "ir/arithmetic.hpp"

namespace ricci {
namespace {

struct ByBits {
  bool operator()(const Scalar& a, const Scalar& b) const { return bits_of(a) < bits_of(b); }
};
using ValueSet = std::set<Scalar, ByBits>;
/// None stands for too many.
using Possible = std::optional<ValueSet>;

/// Runs a step on one state, and on any inputs.
class AbstractStep {
 public:
  AbstractStep(const Program& program, Sizes& sizes, std::int64_t most)
      : program_(program), sizes_(sizes), most_(most) {}

  void start(const std::vector<ExprId>& state, const std::vector<Scalar>& values) {
    known_.clear();
    for (std::size_t k = 0; k < state.size(); ++k) known_[state[k]] = ValueSet{values[k]};
  }

  Possible of(ExprId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    Possible found = find(id);
    if (found && std::ssize(*found) > most_) found.reset();
    if (!found && program_[id].type == DType::boolean) found = between(0, 1, DType::boolean);
    return known_[id] = found;
  }

  [[nodiscard]] Possible between(std::int64_t low, std::int64_t high, DType type) const {
    if (high < low || static_cast<double>(high) - static_cast<double>(low) >= static_cast<double>(most_))
      return std::nullopt;
    ValueSet values;
    for (std::int64_t step = 0; step <= high - low; ++step) values.insert(convert(low + step, type));
    return values;
  }

 private:
  Possible find(ExprId id) {
    const Expr& expr = program_[id];
    const auto& operands = expr.operands;
    if (expr.as<Literal>() || (expr.uniform() && !is_inexact(expr.type))) return ValueSet{sizes_.value(id)};
    if (expr.as<Sequence>()) return of(operands.back());
    if (expr.as<Select>()) {
      ValueSet all;
      for (const Scalar& truth : ValueSet(of(operands[0]).value())) {
        const Possible chosen = of(operands[to_bool(truth) ? 1 : 2]);
        if (!chosen) return std::nullopt;
        all.insert(chosen->begin(), chosen->end());
      }
      return all;
    }
    if (!expr.as<Apply>() && !expr.as<Convert>()) return std::nullopt;
    const Possible first = of(operands.front());
    const Possible second = of(operands.back());
    if (!first || !second) return of_unknown(expr, first ? first : second);
    ValueSet all;
    for (const Scalar& a : *first) {
      for (const Scalar& b : operands.size() == 1 ? ValueSet{a} : *second) {
        all.insert(expr.as<Convert>() ? convert(a, expr.as<Convert>()->to)
                                      : compute(expr.as<Apply>()->op, program_[operands[0]].type, a, b));
      }
    }
    return all;
  }

  /// An operation that has few results whatever one of its operands is.
  Possible of_unknown(const Expr& expr, const Possible& other) {
    if (expr.is(Op::sign) && kind_of(expr.type) != Kind::complex) return between(-1, 1, expr.type);
    if (!is_integer(expr.type) || !other || other->size() != 1) return std::nullopt;
    const std::int64_t limit = to_int64(*other->begin());
    if (expr.is(Op::bit_and)) return between(0, limit, expr.type);
    if (expr.is(Op::modulo) && of(expr.operands[1]) && limit > 0) return between(0, limit - 1, expr.type);
    const bool is_ceiling = expr.is(Op::min);
    const Expr& inner = program_[expr.operands[of(expr.operands[0]) ? 1 : 0]];
    if ((!is_ceiling && !expr.is(Op::max)) || !inner.is(is_ceiling ? Op::max : Op::min)) return std::nullopt;
    const Possible opposite = of(inner.operands[of(inner.operands[0]) ? 0 : 1]);
    if (!opposite || opposite->size() != 1) return std::nullopt;
    const std::int64_t end = to_int64(*opposite->begin());
    return between(std::min(limit, end), std::max(limit, end), expr.type);
  }

  const Program& program_;
  Sizes& sizes_;
  std::int64_t most_;
  std::unordered_map<ExprId, Possible> known_;
};

/// The shortest axis of which a subscript follows from that value of the state alone, with no arithmetic but the wrap
/// of one that counts from the end.
std::optional<std::int64_t> extent_indexed_by(const Program& program, Sizes& sizes, const Recurrence& recurrence,
                                              ExprId held) {
  const std::function<bool(ExprId)> is_it = [&](ExprId id) {
    const Expr& expr = program[id];
    if (expr.as<Select>()) return is_it(expr.operands[1]) || is_it(expr.operands[2]);
    return id == held || ((expr.as<Convert>() || expr.as<Sequence>()) && is_it(expr.operands.back()));
  };
  std::optional<std::int64_t> least;
  for (const ExprId next : recurrence.steady.next) {
    program.exprs.for_each_under(next, [&](const Expr& expr) {
      for (std::size_t axis = 0; expr.as<Load>() && axis < expr.operands.size(); ++axis) {
        if (is_it(expr.operands[axis]))
          least = std::min(least.value_or(INT64_MAX), sizes.extent(expr.as<Load>()->array, axis));
      }
    });
  }
  return least;
}

/// A few conditions without the state. Each is taken both ways in turn, so that its uses agree.
std::vector<ExprId> conditions_in(const Exprs& exprs, const Recurrence& recurrence) {
  constexpr std::size_t most = 4;
  StateUses uses(exprs, recurrence.state());
  std::set<ExprId> seen;
  std::vector<ExprId> found;
  std::vector<ExprId> pending = recurrence.steady.next;
  append(pending, recurrence.edge.next);
  while (!pending.empty() && found.size() < most) {
    const ExprId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    if (uses.any(id)) {
      append(pending, exprs[id].operands);
    } else if (exprs[id].type == DType::boolean && !exprs[id].uniform()) {
      found.push_back(id);
    }
  }
  return found;
}

ValueSet starts_of(const Program& program, ExprId held) {
  ValueSet starts;
  for (const Statement& statement : program.statements) {
    const auto* const literal = program[statement.value].as<Literal>();
    if (literal && statement.array == program[held].as<Load>()->array)
      starts.insert(convert(literal->value, program[held].type));
  }
  return starts.empty() ? ValueSet{convert(false, program[held].type)} : starts;
}

}  // namespace

std::optional<std::vector<std::vector<Scalar>>> reachable_values(const Program& program, Sizes& sizes,
                                                                 const Recurrence& recurrence, std::int64_t most) {
  const std::vector<ExprId> state = recurrence.state();
  std::vector<ValueSet> sets;
  for (const ExprId held : state) sets.push_back(starts_of(program, held));
  const auto count_states = [&] {
    std::vector<std::int64_t> counts;
    for (const ValueSet& set : sets) counts.push_back(std::ssize(set));
    return saturating_product(counts);
  };
  AbstractStep step(program, sizes, most);
  const std::vector<ExprId> conditions = conditions_in(program.exprs, recurrence);
  std::vector<ExprId> given = state;
  append(given, conditions);
  for (std::int64_t done = 0; done < count_states();) {
    if ((done = count_states()) > most) return std::nullopt;
    const std::vector<ValueSet> before = sets;
    for (std::int64_t number = 0; number < done << conditions.size(); ++number) {
      std::vector<Scalar> values;
      for (std::int64_t rest = number >> conditions.size(); const ValueSet& set : before) {
        values.push_back(*std::next(set.begin(), rest % std::ssize(set)));
        rest /= std::ssize(set);
      }
      for (std::size_t k = 0; k < conditions.size(); ++k) values.emplace_back((number >> k & 1) != 0);
      step.start(given, values);
      for (std::size_t k = 0; k < state.size(); ++k) {
        Possible next = step.of(recurrence.steady.next[k]);
        if (!next && is_integer(program[state[k]].type)) {
          const auto extent = extent_indexed_by(program, sizes, recurrence, state[k]);
          if (extent) next = step.between(0, *extent - 1, program[state[k]].type);
        }
        if (!next) return std::nullopt;
        sets[k].merge(*next);
        sets[k].merge(step.of(recurrence.edge.next[k]).value_or(ValueSet{}));
      }
    }
  }
  std::vector<std::vector<Scalar>> lists;
  for (const ValueSet& set : sets) lists.emplace_back(set.begin(), set.end());
  return lists;
}

}  // namespace ricci
