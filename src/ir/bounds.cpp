#include "ir/bounds.hpp"

namespace ricci {
namespace {

/// Of a 64-bit type, those that 32 bits hold too.
Interval values_of(DType type) {
  if (type == DType::boolean) return {0, 1};
  const int bits = 8 * std::min(bytes_of(type), 4);
  if (is_unsigned(type)) return {0, (std::int64_t{1} << bits) - 1};
  return {-(std::int64_t{1} << (bits - 1)), (std::int64_t{1} << (bits - 1)) - 1};
}

std::optional<Interval> of_operation(Op op, Interval a, Interval b) {
  if (op == Op::add) return Interval{a.low + b.low, a.high + b.high};
  if (op == Op::subtract) return Interval{a.low - b.high, a.high - b.low};
  if (op == Op::negate) return Interval{-a.high, -a.low};
  if (op == Op::min) return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
  if (op == Op::max) return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
  if (op == Op::floor_divide && a.low >= 0 && b.low > 0) return Interval{a.low / b.high, a.high / b.low};
  if (op != Op::multiply || std::max(a.high, b.high) >> 31 > 0) return std::nullopt;
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return Interval{low, high};
}

}  // namespace

std::optional<Interval> Bounds::of(ExprId id) {
  if (const auto known = known_.find(id); known != known_.end()) return known->second;
  const DType type = program_[id].type;
  if (is_inexact(type)) return std::nullopt;
  const Interval all = values_of(type);
  const auto found = find(id);
  if (found && found->low >= all.low && found->high <= all.high) return known_[id] = found;
  return known_[id] = bytes_of(type) < 8 ? std::optional(all) : std::nullopt;
}

std::optional<Interval> Bounds::find(ExprId id) {
  const Expr& expr = program_[id];
  if (expr.uniform()) return Interval{sizes_.integer(id), sizes_.integer(id)};
  if (const auto form = sizes_.affine(id)) return sizes_.interval(*form);
  if (expr.as<Convert>() || expr.as<Sequence>()) return of(expr.operands.back());
  if (!expr.as<Select>() && !expr.as<Apply>()) return std::nullopt;

  const auto a = of(expr.operands[expr.as<Select>() ? 1 : 0]);
  const auto b = of(expr.operands.back());
  if (expr.is(Op::modulo) && b && b->low > 0) return Interval{0, b->high - 1};
  if (!a || !b) return std::nullopt;
  if (expr.as<Select>()) return Interval{std::min(a->low, b->low), std::max(a->high, b->high)};
  return of_operation(expr.as<Apply>()->op, *a, *b);
}

}  // namespace ricci
