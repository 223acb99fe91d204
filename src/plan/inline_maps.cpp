#include "plan/inline_maps.hpp"

#include "check/writes.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

class Inliner {
 public:
  Inliner(Forms& forms, const Binding& binding) : forms_(forms), program_(forms.program), binding_(binding) {}

  bool try_inline(std::size_t position) {
    const Statement& map = program_.statements[position];
    if (!is_hidden_map(position)) return false;
    std::vector<std::size_t> readers;
    std::size_t reads_so_far = 0;
    for (std::size_t k = position + 1; k < program_.statements.size(); ++k) {
      const Statement& later = program_.statements[k];
      if (!reads(program_, later, map.array)) continue;
      if (binding_.can_fail[k] || !takes_it(later, map, reads_so_far)) return false;
      readers.push_back(k);
    }
    const auto overwrites_input = [&](const Statement& later) { return program_.exprs.reads(map.value, later.array); };
    if (std::any_of(program_.statements.begin() + static_cast<std::ptrdiff_t>(position), program_.statements.end(),
                    overwrites_input))
      return false;
    for (const std::size_t k : readers) substitute(k, map);
    return true;
  }

 private:
  /// A cheap map, with one element for each iteration, that alone writes an array that is not passed or returned.
  [[nodiscard]] bool is_hidden_map(std::size_t position) const {
    const Statement& map = program_.statements[position];
    const ArrayInfo& array = program_.arrays[map.array];
    const auto is_subscript = [&](const Loop& loop) {
      return any_of(map.subscripts,
                    [&](ExprId id) { return program_[id].as<IndexValue>() && program_[id].free[0] == loop.index; });
    };
    return !array.argument && array.definers == std::vector{position} && !contains(program_.results, map.array) &&
           !map.block && !binding_.can_fail[position] && map.loops.size() == map.subscripts.size() &&
           all_of(map.loops, is_subscript) && program_.exprs.is_true(map.filter) &&
           !any_of(program_.statements,
                   [&](const Statement& other) { return &other != &map && other.array == map.array; }) &&
           !program_.exprs.any_under(map.value,
                                     [](const Expr& expr) { return expr.as<Reduce>() || expr.as<Require>(); });
  }

  [[nodiscard]] bool takes_it(const Statement& reader, const Statement& map, std::size_t& reads_so_far) const {
    for (const Use& use : uses_in(program_, reader)) {
      const Expr& expr = program_[use.expr];
      const auto reads_map = [&](ExprId id) { return program_.exprs.reads(id, map.array); };
      if (expr.as<Reduce>() && std::any_of(expr.operands.begin() + 2, expr.operands.end(), reads_map)) return false;
      if (!expr.as<Load>() || expr.as<Load>()->array != map.array || program_[map.value].uniform()) continue;
      std::vector<IndexId> around = use.within;
      for (const Loop& loop : loops_with_block(program_, reader)) around.push_back(loop.index);
      const bool once =
          all_of(around, [&](IndexId index) { return contains(expr.free, index) || binding_.counts[index] == 1; }) &&
          all_of(expr.operands, [&](ExprId id) { return program_[id].formula && program_[id].free.size() <= 1; });
      if (!once || ++reads_so_far > 1) return false;
    }
    return true;
  }

  ExprId value_at(const Statement& map, const std::vector<ExprId>& subscripts) {
    Exprs& exprs = program_.exprs;
    const ExprId value = exprs.rewrite(map.value, [&](ExprId id) -> std::optional<ExprId> {
      const auto axis = std::find(map.subscripts.begin(), map.subscripts.end(), id) - map.subscripts.begin();
      return static_cast<std::size_t>(axis) < subscripts.size() ? std::optional(subscripts[axis]) : std::nullopt;
    });
    return exprs.convert(value, program_.arrays[map.array].type);
  }

  void substitute(std::size_t position, const Statement& map) {
    Exprs& exprs = program_.exprs;
    const auto replace = [&](ExprId id) -> std::optional<ExprId> {
      const Expr& expr = exprs[id];
      if (expr.formula) return id;
      if (expr.as<Load>() && expr.as<Load>()->array == map.array) return value_at(map, expr.operands);
      return std::nullopt;
    };
    Statement& reader = program_.statements[position];
    reader.value = exprs.rewrite(reader.value, replace);
    reader.filter = exprs.rewrite(reader.filter, replace);
    for (ExprId& subscript : reader.subscripts) subscript = exprs.rewrite(subscript, replace);
    forms_.forms[position] = classify(program_, reader);
  }

  Forms& forms_;
  Program& program_;
  const Binding& binding_;
};

}  // namespace

std::set<std::size_t> inline_maps(Forms& forms, const Binding& binding) {
  Inliner inliner(forms, binding);
  std::set<std::size_t> gone;
  for (std::size_t k = 0; k < forms.program.statements.size(); ++k) {
    if (inliner.try_inline(k)) gone.insert(k);
  }
  return gone;
}

}  // namespace ricci
