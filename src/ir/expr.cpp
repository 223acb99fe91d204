#include "ir/expr.hpp"

#include <iterator>
#include <map>
#include <set>
#include <unordered_set>

#include "ir/arithmetic.hpp"

namespace ricci {
namespace {

std::size_t hash_of(const Node& node, DType type, const std::vector<ExprId>& operands) {
  const auto number = [](auto id) { return static_cast<std::size_t>(id); };
  std::size_t hash = std::visit(
      Overloaded{[](const Literal& literal) { return bits_of(literal.value)[0] + 31 * bits_of(literal.value)[1]; },
                 [&](const Given& given) { return number(given.value); },
                 [](const HostScalar& scalar) { return scalar.argument; },
                 [&](const Extent& extent) { return number(extent.array) * max_rank + extent.axis; },
                 [](const Length& length) { return length.number; },
                 [&](const IndexValue& value) { return number(value.index); },
                 [&](const Load& load) { return number(load.array) << 32 | number(load.version); },
                 [&](const Apply& apply) { return number(apply.op); },
                 [&](const Convert& convert) { return number(convert.to); },
                 [&](const Reduce& reduce) { return number(reduce.indices.front()); },
                 [&](const Random& random) { return number(random.stream); },
                 [](const Foreign& foreign) { return std::hash<std::string>{}(foreign.name); },
                 [](const Select&) { return std::size_t{0}; }, [](const Require&) { return std::size_t{0}; },
                 [](const Sequence&) { return std::size_t{0}; }, [](const Across&) { return std::size_t{0}; }},
      node);
  const auto mix = [&hash](std::size_t value) { hash = (hash ^ (hash >> 29)) * 0x9E3779B97F4A7C15 + value; };
  mix(node.index());
  mix(number(type));
  for (const ExprId operand : operands) mix(number(operand));
  return hash;
}

}  // namespace

Scalar start_of(const Reduce& reduce, DType type) {
  return reduce.reducer == Reducer::sum && !reduce.continues ? convert(false, type)
                                                             : neutral(operation_of(reduce.reducer), type);
}

ExprId Exprs::make(Node node, DType type, std::vector<ExprId> operands, Span span) {
  if (const auto folded = fold(node, type, operands)) return *folded;
  const std::size_t hash = hash_of(node, type, operands);
  for (auto [at, end] = by_hash_.equal_range(hash); at != end; ++at) {
    const Expr& known = (*this)[at->second];
    if (known.type == type && known.operands == operands && known.node == node) return at->second;
  }

  Expr expr{std::move(node), type, std::move(operands), span, {}, true};
  expr.formula = !expr.as<Load>() && !expr.as<Foreign>() && !expr.as<Reduce>() && !expr.as<Require>() &&
                 !expr.as<Across>() && !expr.as<Random>() && !expr.is_fused();
  if (const auto* value = expr.as<IndexValue>()) expr.free = {value->index};
  for (const ExprId id : expr.operands) {
    const Expr& operand = (*this)[id];
    std::vector<IndexId> merged;
    std::set_union(expr.free.begin(), expr.free.end(), operand.free.begin(), operand.free.end(),
                   std::back_inserter(merged));
    expr.free = std::move(merged);
    expr.formula = expr.formula && operand.formula;
  }
  if (const auto* reduce = expr.as<Reduce>()) {
    std::erase_if(expr.free, [&](IndexId index) { return contains(reduce->indices, index); });
  }
  exprs_.push_back(std::move(expr));
  return by_hash_.emplace(hash, static_cast<ExprId>(exprs_.size() - 1))->second;
}

std::optional<ExprId> Exprs::fold(const Node& node, DType type, const std::vector<ExprId>& operands) {
  if (operands.empty()) return std::nullopt;
  const Expr& first = (*this)[operands.front()];
  const auto* const a = first.as<Literal>();
  if (const auto* apply = std::get_if<Apply>(&node)) {
    RICCI_ASSERT(first.type == (*this)[operands.back()].type);
    if (apply->op == Op::detach && (first.formula || !is_inexact(type))) return operands[0];
    const auto* const b = (*this)[operands.back()].as<Literal>();
    if (a && b && apply->rounding != Rounding::fused)
      return literal(compute(apply->op, first.type, a->value, b->value), type);
    if (is_integer(first.type) && operands.size() == 2) return fold_integer(apply->op, operands[0], operands[1]);
  } else if (const auto* conversion = std::get_if<Convert>(&node)) {
    if (conversion->to == first.type) return operands[0];
    if (a) return literal(a->value, conversion->to);
  } else if (std::holds_alternative<Select>(node)) {
    RICCI_ASSERT(first.type == DType::boolean && type == (*this)[operands[2]].type);
    if (a) return operands[to_bool(a->value) ? 1 : 2];
    if (operands[1] == operands[2] && first.formula) return operands[1];
    if (type == DType::boolean && is_true(operands[1]) && is_false(operands[2])) return operands[0];
  } else if (std::holds_alternative<Require>(node)) {
    if (is_true(operands[0])) return operands[1];
  } else if (std::holds_alternative<Sequence>(node)) {
    if (std::all_of(operands.begin(), operands.end() - 1, [&](ExprId id) { return (*this)[id].uniform(); }))
      return operands.back();
  }
  return std::nullopt;
}

std::optional<ExprId> Exprs::fold_integer(Op op, ExprId a, ExprId b) {
  const Expr& lhs = (*this)[a];
  const auto left = integer_of(a);
  const auto right = integer_of(b);
  if ((op == Op::add && left == 0) || (op == Op::multiply && left == 1)) return b;
  if ((op == Op::add || op == Op::subtract) && right == 0) return a;
  if ((op == Op::multiply || op == Op::floor_divide) && right == 1) return a;
  if (op == Op::multiply && ((left == 0 && (*this)[b].formula) || (right == 0 && lhs.formula)))
    return literal(false, lhs.type);
  if ((op == Op::min || op == Op::max) && a == b) return a;
  if (op == Op::max && right == 0 && (lhs.as<Extent>() || lhs.as<Length>())) return a;
  if (op == Op::equal && a == b && lhs.formula) return boolean(true);
  if ((op == Op::add || op == Op::subtract) && right && (lhs.is(Op::add) || lhs.is(Op::subtract)) &&
      integer_of(lhs.operands[1])) {
    const ExprId inner = lhs.is(Op::add) ? lhs.operands[1] : apply(Op::negate, lhs.operands[1]);
    return apply(Op::add, lhs.operands[0], apply(op, inner, b));
  }
  return std::nullopt;
}

ExprId Exprs::count(const Range& range) {
  const auto steps = [&](ExprId from, ExprId to, ExprId step) {
    const ExprId whole = apply(Op::floor_divide, plus(apply(Op::subtract, to, from), -1), step);
    return apply(Op::max, plus(whole, 1), integer(0));
  };
  return select(apply(Op::less, integer(0), range.step), steps(range.start, range.stop, range.step),
                steps(range.stop, range.start, apply(Op::negate, range.step)));
}

ExprId Exprs::last(const Range& range) {
  const auto step = integer_of(range.step);
  if (step && (*step == 1 || *step == -1)) return apply(Op::subtract, range.stop, range.step);
  return apply(Op::add, range.start, apply(Op::multiply, plus(count(range), -1), range.step));
}

std::optional<std::int64_t> Exprs::integer_of(ExprId id) const {
  const Expr& expr = (*this)[id];
  if (!expr.as<Literal>() || is_inexact(expr.type)) return std::nullopt;
  return to_int64(expr.as<Literal>()->value);
}

bool Exprs::any_under(ExprId root, const std::function<bool(const Expr&)>& test) const {
  std::unordered_set<ExprId> seen = {root};
  for (std::vector<ExprId> pending = {root}; !pending.empty();) {
    const Expr& expr = (*this)[pending.back()];
    pending.pop_back();
    if (test(expr)) return true;
    for (const ExprId operand : expr.operands) {
      if (seen.insert(operand).second) pending.push_back(operand);
    }
  }
  return false;
}

void Exprs::for_each_under(ExprId root, const std::function<void(const Expr&)>& visit) const {
  static_cast<void>(any_under(root, [&](const Expr& expr) {
    visit(expr);
    return false;
  }));
}

std::vector<ExprId> Exprs::shared_first(const std::vector<ExprId>& roots) const {
  std::map<ExprId, int> users;
  for (std::vector<ExprId> pending = roots; !pending.empty();) {
    const ExprId id = pending.back();
    pending.pop_back();
    const Expr& expr = (*this)[id];
    if (++users[id] == 1 && !expr.as<Reduce>())
      pending.insert(pending.end(), expr.operands.begin(), expr.operands.end());
  }
  std::set<ExprId> guarded;
  std::vector<ExprId> order;
  for (const auto& [id, count] : users) {
    const Expr& expr = (*this)[id];
    if (expr.as<Reduce>() || expr.as<Foreign>() ||
        any_of(expr.operands, [&](ExprId own) { return guarded.contains(own); })) {
      guarded.insert(id);
    } else if (count > 1 && !expr.formula) {
      order.push_back(id);
    }
  }
  order.insert(order.end(), roots.begin(), roots.end());
  return order;
}

bool Exprs::reads(ExprId root, ArrayId array) const {
  return any_under(root, [array](const Expr& expr) { return expr.as<Load>() && expr.as<Load>()->array == array; });
}

ExprId Exprs::bare(ExprId id) const {
  while ((*this)[id].as<Sequence>() || (*this)[id].as<Require>()) id = (*this)[id].operands.back();
  return id;
}

}  // namespace ricci
