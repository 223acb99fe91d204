#include "derive/fuse_products.hpp"

#include <set>

#include "ir/substitute.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

/// Numbers expressions, so that any two which may be the same computation at some values of their indices have one
/// number. It looks through names and conversions.
class Likeness {
 public:
  explicit Likeness(const Program& program) : program_(program) {
    for (const Statement& statement : program.statements) {
      const bool is_first = definitions_.emplace(statement.array, statement.value).second;
      if (!is_first || statement.block || program.arrays[statement.array].argument ||
          reads(program, statement, statement.array))
        definitions_[statement.array].reset();
    }
  }

  void note_subscripts(const Expr& load) {
    for (std::size_t axis = 0; axis < load.operands.size(); ++axis) {
      if (!program_[load.operands[axis]].as<Literal>()) varying_.emplace(load.as<Load>()->array, axis);
    }
  }

  std::size_t operator()(ExprId id) {
    if (const auto known = numbers_.find(id); known != numbers_.end()) return known->second;
    return numbers_[id] = number(id);
  }

 private:
  std::size_t number(ExprId id) {
    const Expr& expr = program_[id];
    std::vector<std::size_t> key = {expr.formula ? std::variant_size_v<Node> : expr.node.index()};
    if (expr.formula) {
      if (expr.uniform() && is_inexact(expr.type)) key.push_back(static_cast<std::size_t>(id));
    } else if (expr.as<Convert>() || expr.as<Sequence>() || expr.as<Require>() || expr.is(Op::detach)) {
      return (*this)(expr.operands.back());
    } else if (const auto* load = expr.as<Load>()) {
      if (const auto definition = definitions_[load->array]) return (*this)(*definition);
      key.push_back(static_cast<std::size_t>(load->array));
      for (std::size_t axis = 0; axis < expr.operands.size(); ++axis) {
        if (!varying_.contains({load->array, axis})) key.push_back(static_cast<std::size_t>(expr.operands[axis]));
      }
    } else {
      for (const ExprId operand : expr.operands) key.push_back((*this)(operand));
      if (expr.is(Op::add) || expr.is(Op::multiply)) std::sort(key.begin() + 1, key.end());
      if (const auto* apply = expr.as<Apply>()) key.push_back(static_cast<std::size_t>(apply->op));
      if (const auto* reduce = expr.as<Reduce>()) key.push_back(static_cast<std::size_t>(reduce->reducer));
    }
    return keys_.emplace(std::move(key), keys_.size()).first->second;
  }

  const Program& program_;
  std::map<ArrayId, std::optional<ExprId>> definitions_;  ///< the value of an array that one plain statement writes
  std::set<std::pair<ArrayId, std::size_t>> varying_;     ///< the axes whose subscripts are not all literals
  std::map<std::vector<std::size_t>, std::size_t> keys_;
  std::unordered_map<ExprId, std::size_t> numbers_;
};

/// The host computes formulas too, and rounds each of their steps.
bool is_product(const Expr& expr) { return expr.is(Op::multiply) && kind_of(expr.type) == Kind::real && !expr.formula; }

bool may_be_product(const Program& program, ExprId id) {
  while (program[id].is(Op::negate) || program[id].is(Op::detach) || program[id].as<Select>())
    id = program[id].operands[program[id].as<Select>() ? 1 : 0];
  return is_product(program[id]);
}

/// A product beside another is rounded, so that equal ones cancel.
bool can_fuse(const Program& program, const Expr& sum, std::size_t operand) {
  if (const auto* reduce = sum.as<Reduce>()) return reduce->reducer == Reducer::sum;
  return (sum.is(Op::add) || sum.is(Op::subtract)) && !may_be_product(program, sum.operands[1 - operand]);
}

/// Each node that a statement evaluates, once.
std::set<ExprId> nodes_of(const Program& program) {
  std::set<ExprId> nodes;
  for (const Statement& statement : program.statements) {
    for (std::vector<ExprId> pending = parts_of(program, statement); !pending.empty();) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (!program[id].formula && nodes.insert(id).second)
        pending.insert(pending.end(), program[id].operands.begin(), program[id].operands.end());
    }
  }
  return nodes;
}

}  // namespace

Program fuse_products(Program program) {
  const std::set<ExprId> nodes = nodes_of(program);
  Likeness likeness(program);
  for (const ExprId id : nodes) {
    if (program[id].as<Load>()) likeness.note_subscripts(program[id]);
  }

  std::map<std::size_t, std::optional<std::size_t>> sums;  // for each kind of product, the one kind that takes it
  const auto note = [&](ExprId product, std::optional<std::size_t> sum) {
    while (program[product].is(Op::detach)) product = program[product].operands[0];
    if (!is_product(program[product])) return;
    const auto known = sums.emplace(likeness(product), sum).first;
    if (known->second != sum || program[product].as<Apply>()->rounding == Rounding::rounded) known->second.reset();
  };
  for (const Statement& statement : program.statements) note(statement.value, std::nullopt);
  for (const ExprId id : nodes) {
    const Expr& expr = program[id];
    if (expr.is(Op::detach)) continue;
    for (std::size_t k = expr.as<Sequence>() ? expr.operands.size() - 1 : 0; k < expr.operands.size(); ++k)
      note(expr.operands[k], can_fuse(program, expr, k) ? std::optional(likeness(id)) : std::nullopt);
  }

  Rewrite decide(program, nullptr, [&](ExprId original, ExprId made) {
    const Expr& expr = program[made];
    if (!is_product(program[original]) || expr.as<Apply>()->rounding != Rounding::open) return made;
    const Rounding rounding = sums[likeness(original)] ? Rounding::fused : Rounding::rounded;
    return program.exprs.make(Apply{Op::multiply, rounding}, expr.type, expr.operands, expr.span);
  });
  for (Statement& statement : program.statements) decide(statement);
  verify(program, "fuse_products");
  return program;
}

}  // namespace ricci
