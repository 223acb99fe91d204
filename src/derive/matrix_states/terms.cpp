#include "derive/matrix_states/terms.hpp"

#include "tuning/tuning.hpp"

namespace ricci::matrix_states {
namespace {

using Terms = std::vector<Term>;

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Expander {
 public:
  Expander(ProgramBuilder& builder, const std::function<bool(ExprId)>& is_wide)
      : builder_(builder), exprs_(builder.exprs), is_wide_(is_wide) {}

  Terms expand(ExprId id) {
    const Expr& expr = exprs_[id];
    const std::vector<ExprId>& operands = expr.operands;
    if (++visits_ > budget::substituted_nodes || is_too_long) {
      is_too_long = true;
      return {};
    }
    if (expr.is(Op::multiply)) return multiplied(expand(operands[0]), expand(operands[1]));
    if (!is_wide_(id)) return factor(id);
    const auto negated = [&](ExprId other) {
      return multiplied(expand(other), factor(builder_.number(-1, expr.type)));
    };
    if (expr.is(Op::add)) return joined(expand(operands[0]), expand(operands[1]));
    if (expr.is(Op::subtract)) return joined(expand(operands[0]), negated(operands[1]));
    if (expr.is(Op::negate)) return negated(operands[0]);
    if (expr.is(Op::divide) && !is_wide_(operands[1]))
      return multiplied(expand(operands[0]),
                        factor(exprs_.apply(Op::divide, builder_.number(1, expr.type), operands[1])));
    if (!expr.as<Select>() || is_wide_(operands[0])) return factor(id);
    return joined(multiplied({{builder_.conditions_in(operands[0]), {}}}, expand(operands[1])),
                  multiplied({{{exprs_.apply(Op::invert, operands[0])}, {}}}, expand(operands[2])));
  }

  bool is_too_long = false;

 private:
  static Terms factor(ExprId id) { return {{{}, {id}}}; }

  Terms multiplied(const Terms& left, const Terms& right) {
    is_too_long = is_too_long || left.size() * right.size() > budget::factors;
    if (is_too_long) return {};
    Terms made;
    for (const Term& a : left) {
      for (const Term& b : right) made.push_back({joined(a.guards, b.guards), joined(a.factors, b.factors)});
    }
    return made;
  }

  ProgramBuilder& builder_;
  Exprs& exprs_;
  const std::function<bool(ExprId)>& is_wide_;
  std::size_t visits_ = 0;
};

}  // namespace

std::optional<std::vector<Term>> terms_of(ProgramBuilder& builder, ExprId value,
                                          const std::function<bool(ExprId)>& is_wide) {
  Expander expander(builder, is_wide);
  Terms terms = expander.expand(value);
  const ExprId zero = builder.number(0, builder.exprs[value].type);
  std::erase_if(terms, [&](const Term& term) { return term.factors == std::vector{zero}; });
  return expander.is_too_long ? std::nullopt : std::optional(terms);
}

ExprId times(Exprs& exprs, ExprId a, ExprId b) {
  const ExprId one = exprs.literal(1.0, exprs[a].type);
  return a == one ? b : b == one ? a : exprs.apply(Op::multiply, a, b);
}

ExprId product_of(ProgramBuilder& builder, const std::vector<ExprId>& factors, DType type) {
  ExprId product = builder.number(1, type);
  for (const ExprId factor : factors) product = times(builder.exprs, product, factor);
  return product;
}

ExprId sum_of(ProgramBuilder& builder, const std::vector<ExprId>& values, DType type) {
  ExprId sum = values.empty() ? builder.number(0, type) : values[0];
  for (std::size_t k = 1; k < values.size(); ++k) sum = builder.exprs.apply(Op::add, sum, values[k]);
  return sum;
}

ExprId value_of(ProgramBuilder& builder, const Term& term, DType type) {
  return builder.only_if(builder.all(term.guards), product_of(builder, term.factors, type));
}

ExprId canonical(ProgramBuilder& builder, ExprId root, const Values& values) {
  Exprs& exprs = builder.exprs;
  const auto simplify = [&](ExprId id) {
    const Expr& expr = exprs[id];
    const bool may_shift = expr.formula && expr.type == DType::int64 && (expr.is(Op::add) || expr.is(Op::subtract));
    const auto form = may_shift ? builder.sizes.affine(id) : std::nullopt;
    if (!form) return builder.settled(id);
    if (form->coefficients.empty()) return exprs.given(form->constant);
    const auto [index, coefficient] = *form->coefficients.begin();
    if (form->coefficients.size() > 1 || coefficient != 1) return id;
    return exprs.apply(Op::add, exprs.index(index), exprs.given(form->constant));
  };
  return Substitution(builder.program, values, simplify, Substitution::Renames::all)(root);
}

std::optional<std::vector<ExprId>> guards_during(ProgramBuilder& builder, const std::vector<ExprId>& guards,
                                                 IndexId index, Steps steps) {
  const std::optional<Steps> before = builder.sizes.narrow(index, steps);
  std::vector<ExprId> left;
  for (const ExprId guard : guards) left.push_back(canonical(builder, guard, {}));
  builder.sizes.narrow(index, before);
  std::erase(left, builder.program.always);
  return contains(left, builder.exprs.boolean(false)) ? std::nullopt : std::optional(left);
}

std::optional<Shift> shift_of(ProgramBuilder& builder, ExprId subscript) {
  const auto form = builder.exprs[subscript].formula ? builder.sizes.affine(subscript) : std::nullopt;
  if (!form || form->coefficients.size() != 1) return std::nullopt;
  const auto [index, coefficient] = *form->coefficients.begin();
  if (coefficient != 1 || !builder.program.is_fixed(index) || std::abs(builder.sizes.steps(index).step) != 1)
    return std::nullopt;
  return Shift{index, form->constant};
}

}  // namespace ricci::matrix_states
