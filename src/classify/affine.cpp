#include "classify/affine.hpp"

#include <map>

namespace ricci {
namespace {

/// An absent scale or shift is zero.
struct Parts {
  std::optional<ExprId> scale;
  std::optional<ExprId> shift;
  ExprId live{};
};

class Decomposer {
 public:
  Decomposer(Exprs& exprs, const std::vector<ExprId>& states, DType state_type)
      : exprs_(exprs),
        states_(states),
        state_type_(state_type),
        wide_(widest(kind_of(state_type))),
        one_(exprs.literal(true, wide_)) {}

  std::variant<AffineStep, ExprId> run(ExprId step) {
    if (state_type_ == DType::boolean) return step;
    const Parts parts = split(step);
    if (obstacle_) return *obstacle_;
    const ExprId scale = parts.scale.value_or(exprs_.literal(false, wide_));
    return AffineStep{scale, shift_of(parts, step), parts.live, scale == one_ && !used_twice_};
  }

 private:
  ExprId shift_of(const Parts& parts, ExprId whole) {
    return parts.shift.value_or(exprs_.literal(false, exprs_[whole].type));
  }
  Parts free_of_state(ExprId id) { return {std::nullopt, id, exprs_.boolean(false)}; }

  Parts split(ExprId id) {
    if (contains(states_, id)) return {one_, std::nullopt, exprs_.boolean(true)};
    if (exprs_[id].formula) return free_of_state(id);
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    std::vector<Parts> operands;
    for (const ExprId operand : exprs_[id].operands) operands.push_back(split(operand));
    const auto parts = any_of(operands, [](const Parts& operand) { return operand.scale.has_value(); })
                           ? join(id, operands)
                           : free_of_state(id);
    if (!parts && !obstacle_) obstacle_ = id;
    return known_[id] = parts.value_or(free_of_state(id));
  }

  std::optional<Parts> join(ExprId id, const std::vector<Parts>& operands) {
    const Expr& expr = exprs_[id];
    const Parts& a = operands.front();
    const Parts& b = operands.back();
    if (expr.as<Sequence>()) return sequence(expr, operands);
    if (expr.as<Select>() && !a.scale) return branch(id, operands[1], b);
    if (const auto* conversion = expr.as<Convert>()) {
      // An integer step is affine modulo the state's width, so a conversion must keep that many bits.
      const bool keeps =
          is_integer(state_type_) ? bytes_of(conversion->to) >= bytes_of(state_type_) : !is_half(conversion->to);
      if (kind_of(conversion->to) != kind_of(state_type_) || !keeps) return std::nullopt;
      return Parts{a.scale, a.shift ? std::optional(exprs_.convert(*a.shift, conversion->to)) : std::nullopt, a.live};
    }
    if (expr.is(Op::negate)) return Parts{sum(Op::subtract, {}, a.scale), sum(Op::subtract, {}, a.shift), a.live};
    if (expr.is(Op::add) || expr.is(Op::subtract)) {
      const Op op = expr.as<Apply>()->op;
      used_twice_ = used_twice_ || (a.scale && b.scale);
      return Parts{sum(op, a.scale, b.scale), sum(op, a.shift, b.shift),
                   !b.scale ? a.live : exprs_.either(a.live, b.live)};
    }
    if (expr.is(Op::multiply) && !a.scale) return scaled(Op::multiply, b, expr.operands[0]);
    if ((expr.is(Op::multiply) || expr.is(Op::divide)) && !b.scale)
      return scaled(expr.as<Apply>()->op, a, expr.operands[1]);
    return std::nullopt;
  }

  std::optional<ExprId> sum(Op op, std::optional<ExprId> a, std::optional<ExprId> b) {
    if (!b) return a;
    return a ? exprs_.apply(op, *a, *b) : op == Op::add ? *b : exprs_.apply(Op::negate, *b);
  }

  Parts scaled(Op op, const Parts& parts, ExprId factor) {
    const ExprId wide = exprs_.convert(factor, wide_);
    const ExprId scale = parts.scale.value();
    return {op == Op::multiply && scale == one_ ? wide : exprs_.apply(op, scale, wide),
            parts.shift ? std::optional(exprs_.apply(op, *parts.shift, factor)) : std::nullopt, parts.live};
  }

  Parts branch(ExprId id, const Parts& a, const Parts& b) {
    const ExprId condition = exprs_[id].operands[0];
    const auto choose = [&](ExprId x, ExprId y) {
      return x == y && exprs_[x].formula ? x : exprs_.select(condition, x, y);
    };
    const ExprId zero = exprs_.literal(false, wide_);
    return {choose(a.scale.value_or(zero), b.scale.value_or(zero)),
            exprs_.select(condition, shift_of(a, id), shift_of(b, id)), choose(a.live, b.live)};
  }

  /// The parts of the body come after the parts of the arguments, which are evaluated once.
  Parts sequence(const Expr& expr, const std::vector<Parts>& operands) {
    const auto after_arguments = [&](ExprId value, auto part_of) {
      std::vector<ExprId> ids;
      for (std::size_t k = 0; k + 1 < operands.size(); ++k)
        ids.push_back(operands[k].scale ? part_of(k) : expr.operands[k]);
      ids.push_back(value);
      return exprs_.make(Sequence{}, exprs_[value].type, std::move(ids));
    };
    Parts parts = operands.back();
    if (!parts.scale) parts.scale = exprs_.literal(false, wide_);
    parts.shift = after_arguments(shift_of(parts, expr.operands.back()),
                                  [&](std::size_t k) { return shift_of(operands[k], expr.operands[k]); });
    if (!exprs_[*parts.scale].uniform())
      parts.scale = after_arguments(*parts.scale, [&](std::size_t k) { return operands[k].scale.value(); });
    if (!exprs_[parts.live].uniform())
      parts.live = after_arguments(parts.live, [&](std::size_t k) { return operands[k].live; });
    return parts;
  }

  Exprs& exprs_;
  const std::vector<ExprId>& states_;
  DType state_type_;
  DType wide_;
  ExprId one_;
  std::map<ExprId, Parts> known_;
  std::optional<ExprId> obstacle_;
  bool used_twice_ = false;
};

}  // namespace

std::variant<AffineStep, ExprId> find_affine_step(Program& program, ExprId step, const std::vector<ExprId>& states,
                                                  DType state_type) {
  return Decomposer(program.exprs, states, state_type).run(step);
}

}  // namespace ricci
