#include "ir/origin.hpp"

#include <limits>

namespace ricci {
namespace {

/// Expressions are shared, so a walk with no limit could take exponential time.
constexpr int deepest_sum = 8;

void gather(const Exprs& exprs, ExprId id, std::uint64_t factor, int depth, Addends& sum) {
  const Expr& expr = exprs[id];
  if (const auto number = exprs.integer_of(id)) {
    sum.number = static_cast<std::int64_t>(sum.number + factor * *number);
    return;
  }
  if (depth < deepest_sum && (expr.is(Op::add) || expr.is(Op::subtract))) {
    gather(exprs, expr.operands[0], factor, depth + 1, sum);
    return gather(exprs, expr.operands[1], expr.is(Op::add) ? factor : -factor, depth + 1, sum);
  }
  for (std::size_t k = 0; depth < deepest_sum && expr.is(Op::multiply) && k < 2; ++k) {
    if (const auto scale = exprs.integer_of(expr.operands[k]))
      return gather(exprs, expr.operands[1 - k], factor * *scale, depth + 1, sum);
  }
  sum.parts.push_back({id, static_cast<std::int64_t>(factor)});
}

bool is_negated(std::int64_t number) { return number < 0 && number != std::numeric_limits<std::int64_t>::min(); }

}  // namespace

Addends addends_of(const Exprs& exprs, ExprId integer) {
  Addends sum;
  gather(exprs, integer, 1, 0, sum);
  return sum;
}

ExprId shifted(Exprs& exprs, ExprId integer, std::int64_t by) {
  if (by == 0) return integer;
  Addends sum = addends_of(exprs, integer);
  sum.number = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum.number) + by);
  std::optional<ExprId> total;
  const auto add = [&](ExprId value, std::int64_t factor) {
    const bool subtracts = total && is_negated(factor);
    const ExprId part = exprs.apply(Op::multiply, exprs.integer(subtracts ? -factor : factor), value);
    total = total ? exprs.apply(subtracts ? Op::subtract : Op::add, *total, part) : part;
  };
  for (const auto& [expr, factor] : sum.parts) add(expr, factor);
  add(exprs.integer(1), sum.number);
  return total.value();
}

void compare_indices(Exprs& exprs, ExprId& a, ExprId& b, std::int64_t origin) {
  const auto cannot_wrap = [&](ExprId id) {
    constexpr std::int64_t most = std::int64_t{1} << 62;
    const Addends sum = addends_of(exprs, id);
    const auto is_index = [&](const Addends::Part& part) { return exprs[part.expr].as<IndexValue>() != nullptr; };
    return sum.number > -most && sum.number < most &&
           (sum.parts.empty() ||
            (sum.parts.size() == 1 && sum.parts[0].factor == 1 && is_index(sum.parts[0]) && sum.number == origin));
  };
  if (origin == 0 || exprs[a].type != DType::int64 || !cannot_wrap(a) || !cannot_wrap(b)) return;
  a = shifted(exprs, a, -origin);
  b = shifted(exprs, b, -origin);
}

}  // namespace ricci
