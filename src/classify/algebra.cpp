#include "classify/algebra.hpp"

namespace ricci {
namespace {

class AlgebraFinder {
 public:
  AlgebraFinder(Program& program, const std::vector<ExprId>& state, std::optional<IndexId> time, Algebra::Family family)
      : exprs_(program.exprs), state_(state), type_(program[state[0]].type), time_(time) {
    algebra_.family = family;
  }

  /// Returns the first term that is outside the family.
  std::optional<ExprId> visit(ExprId id) {
    if (!depends(id) || contains(state_, id) || !seen_.insert(id).second) return std::nullopt;
    const Expr& expr = exprs_[id];
    if (expr.as<Sequence>()) {
      algebra_.passes.insert(id);
      return visit(expr.operands.back());
    }
    if (expr.as<Select>() && !depends(expr.operands[0])) {
      algebra_.passes.insert(id);
      note_coefficient(expr.operands[0]);
      const auto obstacle = visit(expr.operands[1]);
      return obstacle ? obstacle : visit(expr.operands[2]);
    }
    const auto term = expr.as<Convert>() ? conversion(expr) : operation(expr);
    if (!term) return id;
    if (const auto obstacle = visit(term->of)) return obstacle;
    if (const auto obstacle = term->move == Move::plus ? visit(*term->with) : std::nullopt) return obstacle;
    algebra_.terms.emplace(id, *term);
    algebra_.only_adds = algebra_.only_adds && (term->move == Move::shifted || term->move == Move::same);
    algebra_.only_scales = algebra_.only_scales && term->move != Move::shifted && term->move != Move::plus;
    return std::nullopt;
  }

  [[nodiscard]] const Algebra& algebra() const { return algebra_; }

 private:
  bool depends(ExprId id) {
    if (exprs_[id].formula) return false;
    if (!algebra_.depends.contains(id)) {
      bool any = contains(state_, id);
      for (const ExprId operand : exprs_[id].operands) any = depends(operand) || any;
      algebra_.depends[id] = any;
    }
    return algebra_.depends[id];
  }

  void note_coefficient(ExprId id) {
    algebra_.is_constant = algebra_.is_constant && !(time_ && contains(exprs_[id].free, *time_));
  }

  /// An integer step wraps at the state's width, so a conversion must keep that many bits.
  std::optional<Algebra::Term> conversion(const Expr& expr) {
    const DType to = expr.as<Convert>()->to;
    if (kind_of(to) != kind_of(type_) || (is_integer(to) ? bytes_of(to) < bytes_of(type_) : is_half(to)))
      return std::nullopt;
    algebra_.converts = true;
    return Algebra::Term{Move::same, expr.operands[0], std::nullopt};
  }

  /// The operation that an expression spells, and its operands.
  std::optional<std::tuple<Op, ExprId, ExprId>> meaning(const Expr& expr) {
    const auto& operands = expr.operands;
    if (const auto* apply = expr.as<Apply>()) {
      Op op = apply->op;
      if (type_ == DType::boolean && op == Op::not_equal) op = Op::bit_xor;
      if (!is_inexact(type_) && (op == Op::fmin || op == Op::fmax)) op = op == Op::fmin ? Op::min : Op::max;
      return std::tuple(op, operands.front(), operands.back());
    }
    if (!expr.as<Select>()) return std::nullopt;
    if (type_ == DType::boolean && exprs_.is_true(operands[1])) return std::tuple(Op::bit_or, operands[0], operands[2]);
    if (type_ == DType::boolean && exprs_.is_false(operands[2]))
      return std::tuple(Op::bit_and, operands[0], operands[1]);
    const auto extreme = extreme_spelled_by(exprs_, expr);
    if (!extreme) return std::nullopt;
    algebra_.converts = true;
    return std::tuple(*extreme, operands[1], operands[2]);
  }

  std::optional<Algebra::Term> operation(const Expr& expr) {
    const auto spelled = meaning(expr);
    if (!spelled || kind_of(expr.type) != kind_of(type_)) return std::nullopt;
    const auto [op, a, b] = *spelled;
    const bool both = depends(a) && depends(b);
    const ExprId own = depends(a) ? a : b;
    const ExprId other = depends(a) ? b : a;
    using Term = Algebra::Term;
    if (algebra_.family == Algebra::Family::associative) {
      constexpr std::array ops = {Op::min,     Op::max,    Op::fmin,    Op::fmax,
                                  Op::bit_and, Op::bit_or, Op::bit_xor, Op::logaddexp};
      if (both || !contains(ops, op) || (algebra_.op != Op::add && algebra_.op != op)) return std::nullopt;
      algebra_.op = op;
      return Term{Move::combined, own, other};
    }
    if (!both && op == Op::add) return Term{Move::shifted, own, other};
    if (!both && op == Op::subtract && own == a) return Term{Move::shifted, a, exprs_.apply(Op::negate, b)};
    if (algebra_.family == Algebra::Family::clamped) {
      if (both || (op != Op::min && op != Op::max) || expr.type == DType::uint64) return std::nullopt;
      return Term{op == Op::min ? Move::at_most : Move::at_least, own, other};
    }
    if (op == Op::negate) return Term{Move::negated, a, std::nullopt};
    if (op == Op::add) return Term{Move::plus, a, b};
    if (op == Op::subtract) {
      const ExprId negated = exprs_.apply(Op::negate, b);
      return both ? Term{Move::plus, a, negated} : Term{Move::shifted, negated, a};
    }
    if (both || (op != Op::multiply && (op != Op::divide || own != a))) return std::nullopt;
    note_coefficient(other);
    return Term{op == Op::multiply ? Move::scaled : Move::divided, own, other};
  }

  Exprs& exprs_;
  const std::vector<ExprId>& state_;
  DType type_;
  std::optional<IndexId> time_;
  Algebra algebra_;
  std::set<ExprId> seen_;
};

}  // namespace

std::string_view name_of(Move move) {
  constexpr std::array<std::string_view, 9> names = {"constant", "plus",     "negated", "shifted", "scaled",
                                                     "divided",  "at_least", "at_most", "combined"};
  return names.at(static_cast<std::size_t>(move));
}

std::variant<Algebra, std::string> find_algebra(Program& program, const std::vector<ExprId>& state,
                                                const std::vector<ExprId>& next, std::optional<IndexId> time) {
  if (state.empty()) return "it carries no state";
  const DType type = program[state[0]].type;
  if (state.size() > Algebra::most_order)
    return concat("its state has ", state.size(), " values, more than ", Algebra::most_order);
  if (!all_of(state, [&](ExprId id) { return program[id].type == type; })) return "its state has several types";
  if (type == DType::boolean && state.size() > 1) return "its state has several booleans";

  // The family that gets furthest from the result towards the state names the term to blame.
  std::optional<ExprId> deepest;
  for (const auto family : {Algebra::Family::linear, Algebra::Family::associative, Algebra::Family::clamped}) {
    if (family != Algebra::Family::linear && (state.size() > 1 || kind_of(type) == Kind::complex)) break;
    if (family != Algebra::Family::associative && type == DType::boolean) continue;
    AlgebraFinder finder(program, state, time, family);
    std::optional<ExprId> obstacle;
    for (const ExprId id : next) obstacle = obstacle ? obstacle : finder.visit(id);
    if (obstacle) {
      deepest = std::min(*obstacle, deepest.value_or(*obstacle));
      continue;
    }
    Algebra algebra = finder.algebra();
    algebra.only_adds = algebra.only_adds && state.size() == 1;
    algebra.only_scales = algebra.only_scales && state.size() == 1;
    if (family == Algebra::Family::associative && algebra.op == Op::add) algebra.op = Op::bit_or;
    return algebra;
  }
  return concat("of ", to_string(program, deepest.value()));
}

std::optional<Op> extreme_spelled_by(const Exprs& exprs, const Expr& expr) {
  if (!expr.as<Select>()) return std::nullopt;
  const Expr& test = exprs[expr.operands[0]];
  if ((!test.is(Op::less) && !test.is(Op::less_equal)) ||
      !std::is_permutation(test.operands.begin(), test.operands.end(), expr.operands.begin() + 1))
    return std::nullopt;
  return test.operands[0] == expr.operands[1] ? Op::min : Op::max;
}

std::string to_string(const Algebra& algebra, std::size_t order) {
  switch (algebra.family) {
    case Algebra::Family::linear: return order == 1 ? "affine" : concat("linear in ", order, " values");
    case Algebra::Family::associative: return concat("associative in ", spelling_of(algebra.op));
    case Algebra::Family::clamped: return "clamped";
  }
  throw InternalError("an unknown algebra");
}

}  // namespace ricci
