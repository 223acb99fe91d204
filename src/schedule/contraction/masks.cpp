#include "schedule/contraction/masks.hpp"

#include <cmath>

namespace ricci {
namespace {

/// Interval arithmetic over a tile, as expressions of its corners.
class Ranges {
 public:
  struct Ends {
    ExprId low;
    ExprId high;
  };

  Ranges(PlanBuilder& builder, const Chain& chain, const Corners& corners)
      : is_exact(builder.program.always),
        program_(builder.program),
        exprs_(program_.exprs),
        chain_(chain),
        corners_(corners) {}

  ExprId is_exact;  ///< whether all the operands so far are too small for a result to wrap

  /// Of an int64, or of a boolean, for which false is low. None if it has no such rule.
  std::optional<Ends> of(ExprId id) {
    if (!known_.contains(id)) known_[id] = find(id);
    return known_[id];
  }

 private:
  [[nodiscard]] bool varies(ExprId id) const { return depends_on(program_[id], {chain_.row, chain_.column}); }
  ExprId apply(Op op, ExprId a, ExprId b) { return exprs_.apply(op, a, b); }
  Ends spanning(ExprId a, ExprId b) { return {apply(Op::min, a, b), apply(Op::max, a, b)}; }

  std::optional<Ends> find(ExprId id) {
    const Expr& expr = program_[id];
    if (!varies(id)) return Ends{id, id};
    if (id == exprs_.index(chain_.row)) return Ends{corners_[0], corners_[1]};
    if (id == exprs_.index(chain_.column)) return Ends{corners_[2], corners_[3]};
    if ((expr.type != DType::int64 && expr.type != DType::boolean) || (!expr.as<Apply>() && !expr.as<Select>()))
      return std::nullopt;
    std::vector<Ends> parts;
    for (const ExprId operand : expr.operands) {
      const auto part = of(operand);
      if (!part) return std::nullopt;
      parts.push_back(*part);
    }
    if (expr.as<Select>()) return expr.type == DType::boolean ? std::optional(choice(parts)) : std::nullopt;
    const Op op = expr.as<Apply>()->op;
    if (program_[expr.operands[0]].type == DType::boolean) return logic(op, parts.front(), parts.back());
    if (expr.type == DType::boolean) return comparison(op, parts.front(), parts.back());
    for (const Ends& part : op == Op::min || op == Op::max ? std::vector<Ends>{} : parts) {
      is_exact = apply(Op::bit_and, is_exact, apply(Op::less_equal, exprs_.integer(INT32_MIN), part.low));
      is_exact = apply(Op::bit_and, is_exact, apply(Op::less_equal, part.high, exprs_.integer(INT32_MAX)));
    }
    return arithmetic(op, parts.front(), parts.back());
  }

  Ends choice(const std::vector<Ends>& parts) {
    const auto either = [&](Op op, ExprId a, ExprId b) {
      return exprs_.select(parts[0].low, a, exprs_.select(parts[0].high, apply(op, a, b), b));
    };
    return {either(Op::bit_and, parts[1].low, parts[2].low), either(Op::bit_or, parts[1].high, parts[2].high)};
  }

  std::optional<Ends> logic(Op op, Ends a, Ends b) {
    if (op == Op::invert) return Ends{exprs_.apply(op, a.high), exprs_.apply(op, a.low)};
    if (op == Op::bit_and || op == Op::bit_or) return Ends{apply(op, a.low, b.low), apply(op, a.high, b.high)};
    return std::nullopt;
  }

  std::optional<Ends> comparison(Op op, Ends a, Ends b) {
    if (op == Op::not_equal) return logic(Op::invert, *comparison(Op::equal, a, b), {});
    if (op == Op::equal)
      return logic(Op::bit_and, *comparison(Op::less_equal, a, b), *comparison(Op::less_equal, b, a));
    if (op != Op::less && op != Op::less_equal) return std::nullopt;
    return Ends{apply(op, a.high, b.low), apply(op, a.low, b.high)};
  }

  std::optional<Ends> arithmetic(Op op, Ends a, Ends b) {
    if (op == Op::add || op == Op::min || op == Op::max)
      return Ends{apply(op, a.low, b.low), apply(op, a.high, b.high)};
    if (op == Op::subtract) return Ends{apply(op, a.low, b.high), apply(op, a.high, b.low)};
    if (op == Op::negate) return Ends{exprs_.apply(op, a.high), exprs_.apply(op, a.low)};
    if (op == Op::abs) {
      const Ends negated = *arithmetic(Op::negate, a, a);
      return Ends{apply(Op::max, apply(Op::max, a.low, negated.low), exprs_.integer(0)),
                  apply(Op::max, a.high, negated.high)};
    }
    if ((op == Op::multiply || op == Op::floor_divide) && b.low == b.high)
      return spanning(apply(op, a.low, b.low), apply(op, a.high, b.low));
    return op == Op::multiply && a.low == a.high ? arithmetic(op, b, a) : std::nullopt;
  }

  Program& program_;
  Exprs& exprs_;
  const Chain& chain_;
  Corners corners_;
  std::map<ExprId, std::optional<Ends>> known_;
};

/// What is known of a pair's values, given the truth of one condition.
class Assumption {
 public:
  enum class Known : std::uint8_t { nothing, finite, zero, lowest, truth };  ///< false is `zero`

  Assumption(PlanBuilder& builder, const Chain& chain, ExprId condition, bool truth, bool trusts_scores)
      : builder_(builder),
        program_(builder.program),
        chain_(chain),
        known_{{condition, truth ? Known::truth : Known::zero}} {
    for (const Chain::Score& score : chain.scores) known_[score.sum] = trusts_scores ? Known::finite : Known::nothing;
  }

  bool leaves_nothing() {
    const auto vanishes = [&](const Chain::Sum& sum) {
      return of(sum.filter) == Known::zero || of(sum.weight) == Known::zero;
    };
    return (!chain_.peak || of(chain_.peak->item) == Known::lowest) && all_of(chain_.sums, vanishes);
  }

  Known of(ExprId id) {
    if (!known_.contains(id)) known_[id] = find(id);
    return known_[id];
  }

 private:
  static bool is_finite(Known known) { return known != Known::nothing && known != Known::lowest; }

  Known find(ExprId id) {
    const Expr& expr = program_[id];
    const bool is_real = kind_of(expr.type) == Kind::real;
    if (const auto* const literal = expr.as<Literal>()) {
      if (!to_bool(literal->value)) return Known::zero;
      if (expr.type == DType::boolean) return Known::truth;
      const double value = std::get<double>(convert(literal->value, DType::float64));
      return std::isfinite(value) ? Known::finite : value < 0 ? Known::lowest : Known::nothing;
    }
    const Known usual = !is_real || !chain_.is_paired(expr) ? Known::finite : Known::nothing;
    if (expr.as<Select>()) return choice(expr);
    if (expr.as<Convert>()) return expr.type == DType::boolean ? usual : converted(expr);
    if (!expr.as<Apply>() || expr.uniform()) return usual;
    const Known own = operation(expr, of(expr.operands.front()), of(expr.operands.back()));
    return own == Known::nothing ? usual : own;
  }

  Known converted(const Expr& expr) {
    const Known own = of(expr.operands[0]);
    return own == Known::truth || (!is_inexact(expr.type) && own != Known::zero) ? Known::finite : own;
  }

  Known choice(const Expr& expr) {
    const Known condition = of(expr.operands[0]);
    if (condition == Known::truth || condition == Known::zero)
      return of(expr.operands[condition == Known::truth ? 1 : 2]);
    const Known a = of(expr.operands[1]);
    const Known b = of(expr.operands[2]);
    return a == b ? a : is_finite(a) && is_finite(b) ? Known::finite : Known::nothing;
  }

  /// Whether it is a number of the call that is positive and finite.
  bool is_scale(ExprId id) {
    if (!program_[id].uniform()) return false;
    const double value = std::get<double>(convert(builder_.request.sizes.value(id), DType::float64));
    return value > 0 && std::isfinite(value);
  }

  Known with_lowest(const Expr& expr, Known a, Known b) {
    const ExprId other = expr.operands[a == Known::lowest ? expr.operands.size() - 1 : 0];
    switch (expr.as<Apply>()->op) {
      case Op::exp:
      case Op::exp2:
      case Op::sigmoid: return Known::zero;
      case Op::equal: return a == b ? Known::truth : Known::nothing;
      case Op::not_equal: return a == b ? Known::zero : Known::nothing;
      case Op::add: return a != Known::nothing && b != Known::nothing ? Known::lowest : Known::nothing;
      case Op::subtract: return is_finite(b) ? Known::lowest : Known::nothing;
      case Op::multiply: return is_scale(other) ? Known::lowest : Known::nothing;
      case Op::divide: return a == Known::lowest && is_scale(other) ? Known::lowest : Known::nothing;
      default: return Known::nothing;
    }
  }

  Known operation(const Expr& expr, Known a, Known b) {
    if (a == Known::lowest || b == Known::lowest) return with_lowest(expr, a, b);
    if (a == Known::nothing || b == Known::nothing) return Known::nothing;
    const auto zero_if = [](bool holds) { return holds ? Known::zero : Known::finite; };
    const bool is_logic = expr.type == DType::boolean;
    switch (expr.as<Apply>()->op) {
      case Op::invert:
        return !is_logic || a == Known::finite ? Known::finite : a == Known::zero ? Known::truth : Known::zero;
      case Op::bit_or:
        return a == Known::truth || b == Known::truth ? Known::truth : zero_if(a == Known::zero && b == Known::zero);
      case Op::bit_and:
      case Op::multiply: return zero_if(a == Known::zero || b == Known::zero);
      case Op::divide:
        return chain_.is_paired(program_[expr.operands[1]]) || b == Known::zero ? Known::nothing
                                                                                : zero_if(a == Known::zero);
      case Op::add:
      case Op::subtract:
      case Op::negate:
      case Op::abs:
      case Op::min:
      case Op::max:
      case Op::tanh: return zero_if(a == Known::zero && b == Known::zero);
      case Op::sigmoid: return Known::finite;
      default: return Known::nothing;
    }
  }

  PlanBuilder& builder_;
  const Program& program_;
  const Chain& chain_;
  std::map<ExprId, Known> known_;
};

}  // namespace

Mask mask_of(PlanBuilder& builder, const Chain& chain) {
  const Program& program = builder.program;
  Exprs& exprs = builder.program.exprs;
  Ranges ranges(builder, chain,
                {exprs.integer(0), exprs.index(chain.row), exprs.integer(0), exprs.index(chain.column)});
  std::set<ExprId> conditions;
  std::set<ExprId> seen;
  for (std::vector pending = chain.items(); !pending.empty();) {
    const ExprId id = pending.back();
    const Expr& expr = program[id];
    pending.pop_back();
    if (!contains(expr.free, chain.column) || expr.as<Reduce>() || expr.as<Load>() || !seen.insert(id).second) continue;
    pending.insert(pending.end(), expr.operands.begin(), expr.operands.end());
    if (expr.type == DType::boolean && ranges.of(id)) conditions.insert(id);
  }
  Mask mask;
  for (const ExprId condition : conditions) {
    for (const bool truth : {true, false}) {
      if (Assumption(builder, chain, condition, !truth, true).leaves_nothing()) mask.emplace(condition, truth);
    }
  }
  return mask;
}

bool trusts_scores(PlanBuilder& builder, const Chain& chain, const Mask& mask) {
  return !all_of(mask, [&](const auto& entry) {
    return Assumption(builder, chain, entry.first, !entry.second, false).leaves_nothing();
  });
}

std::pair<ExprId, ExprId> overlap_with(PlanBuilder& builder, const Chain& chain, const Mask& mask,
                                       const Corners& corners) {
  Exprs& exprs = builder.program.exprs;
  ExprId all = builder.program.always;
  for (const auto& [condition, truth] : mask)
    all = exprs.apply(Op::bit_and, all, truth ? condition : exprs.apply(Op::invert, condition));
  Ranges ranges(builder, chain, corners);
  const auto [everywhere, anywhere] = ranges.of(all).value();
  return {exprs.apply(Op::bit_or, anywhere, exprs.apply(Op::invert, ranges.is_exact)),
          exprs.apply(Op::bit_and, everywhere, ranges.is_exact)};
}

}  // namespace ricci
