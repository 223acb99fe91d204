// `uniform` and `normal`, in terms of the words of Philox. What they give is the same in every release.

#include <numbers>

#include "check/expr_builder.hpp"
#include "ir/sequences.hpp"

namespace ricci {
namespace {

constexpr std::uint32_t normal_stream = 1;

/// Computes in float32 all of a float64 value that follows from `normal`.
class Narrower {
 public:
  explicit Narrower(Exprs& exprs) : exprs_(exprs) {}

  ExprId narrowed(ExprId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const Expr& expr = exprs_[id];
    if (!follows_normal(id)) return exprs_.convert(id, DType::float32);
    if (expr.as<Convert>()) return exprs_.convert(expr.operands[0], DType::float32);
    std::vector<ExprId> operands = expr.operands;
    for (ExprId& operand : operands) operand = exprs_[operand].type == DType::float64 ? narrowed(operand) : operand;
    return known_[id] = exprs_.make(expr.node, DType::float32, std::move(operands), expr.span);
  }

 private:
  bool follows_normal(ExprId id) {
    const Expr& expr = exprs_[id];
    if (expr.formula || expr.type != DType::float64) return false;
    if (const auto known = follows_.find(id); known != follows_.end()) return known->second;
    if (expr.as<Convert>()) {
      return follows_[id] =
                 exprs_[expr.operands[0]].type == DType::float32 && exprs_.any_under(id, [](const Expr& part) {
                   return part.as<Random>() && part.as<Random>()->stream == normal_stream;
                 });
    }
    return follows_[id] = (expr.as<Apply>() || expr.as<Select>() || expr.as<Sequence>()) &&
                          any_of(expr.operands, [&](ExprId operand) { return follows_normal(operand); });
  }

  Exprs& exprs_;
  std::map<ExprId, ExprId> known_;
  std::map<ExprId, bool> follows_;
};

/// By Box and Muller's method: the cosine if `is_odd` is 0, and the sine if it is 1. Both words are rounded to float32
/// first, so that float32 and float64 start from the same numbers.
ExprId normal_of(Exprs& exprs, ExprId first, ExprId second, ExprId is_odd) {
  const auto real = [&](ExprId integer) {
    return exprs.convert(exprs.convert(integer, DType::float32), DType::float64);
  };
  const auto times = [&](ExprId value, double factor) {
    return exprs.apply(Op::multiply, value, exprs.literal(factor, DType::float64));
  };
  const ExprId odd_word = exprs.apply(Op::bit_or, first, exprs.literal(true, DType::uint32));
  const ExprId radius = exprs.apply(Op::sqrt, times(exprs.apply(Op::log, times(real(odd_word), 0x1p-32)), -2));
  const ExprId quarter = exprs.apply(Op::shift_left, is_odd, exprs.literal(std::int64_t{30}, DType::uint32));
  const ExprId turn = exprs.convert(exprs.apply(Op::subtract, second, quarter), DType::int32);
  return exprs.apply(Op::multiply, radius, exprs.apply(Op::cos, times(real(turn), std::numbers::pi * 0x1p-31)));
}

}  // namespace

ExprId ExprBuilder::computed_as(TermId id, DType type) {
  const ExprId value = build(id);
  const bool may_narrow = type == DType::float32 && exprs_[value].type == DType::float64 && types_[id].weak();
  return may_narrow ? Narrower(exprs_).narrowed(value) : exprs_.convert(value, type);
}

ExprId ExprBuilder::counter(TermId id) {
  require_integer(id, "random number's index");
  const ExprId value = build(id);
  const ExprId word = exprs_.convert(value, DType::uint32);
  if (is_unsigned(exprs_[value].type) && bytes_of(exprs_[value].type) < 8) return word;
  const ExprId holds = is_position(exprs_, exprs_.convert(value, DType::int64), exprs_.integer(std::int64_t{1} << 32));
  if (exprs_.is_true(holds)) return word;
  if (!exprs_[value].uniform() || exprs_.any_under(value, [](const Expr& expr) { return expr.as<Extent>(); }))
    return exprs_.make(Require{Requirement::counter}, DType::uint32, {holds, word}, resolved_[id].span);
  const Diagnostic diagnostic{ErrorKind::value,
                              "this index of a random number is negative, or not below 2**32",
                              {resolved_[id].span},
                              "it is {}"};
  program_.call_conditions.push_back({holds, diagnostic, {value}});
  return word;
}

ExprId ExprBuilder::draw(const Term& term, bool is_normal) {
  const auto number = [&](std::int64_t value) { return exprs_.literal(value, DType::uint32); };
  require_integer(term.operands[0], "seed");
  std::vector<ExprId> operands = {exprs_.convert(build(term.operands[0]), DType::uint64)};
  for (const TermId index : std::span(term.operands).subspan(1)) operands.push_back(counter(index));
  const ExprId last = operands.size() > 1 ? operands.back() : number(0);
  if (operands.size() > 1) operands.back() = exprs_.apply(Op::shift_right, last, number(2));
  operands.resize(5, number(0));
  const auto word = [&](ExprId which) {
    operands.back() = which;
    return exprs_.make(Random{is_normal ? normal_stream : 0}, DType::uint32, operands, term.span);
  };
  if (!is_normal) {
    const ExprId whole = exprs_.convert(exprs_.apply(Op::shift_right, word(last), number(8)), DType::int32);
    const ExprId exact =
        exprs_.apply(Op::multiply, exprs_.convert(whole, DType::float32), exprs_.literal(0x1p-24, DType::float32));
    return exprs_.convert(exact, DType::float64);
  }
  const ExprId first = word(exprs_.apply(Op::bit_and, last, number(2)));
  return normal_of(exprs_, first, word(exprs_.apply(Op::bit_or, last, number(1))),
                   exprs_.apply(Op::bit_and, last, number(1)));
}

}  // namespace ricci
