#include "classify/update.hpp"

#include "ir/dependence.hpp"

namespace ricci {

Update classify_update(Program& program, const Statement& statement, Sizes* sizes) {
  Update update{.independent = independent_indices(program, statement, {}, sizes)};
  for (const Use& use : uses_in(program, statement)) {
    const Expr& expr = program[use.expr];
    if (expr.as<Load>() && expr.as<Load>()->array == statement.array && expr.operands == statement.subscripts)
      update.old.push_back(use.expr);
  }
  if (update.independent.size() == statement.loops.size()) return update;
  update.fold = fold_of(program, statement, update.old);
  if (update.fold) {
    const Op op = update.fold->op;
    update.kind = op == Op::add ? UpdateKind::adds : op == Op::multiply ? UpdateKind::multiplies : UpdateKind::competes;
  } else if (reads_elsewhere(program, statement).empty()) {
    update.kind = update.old.empty() ? UpdateKind::overwrites : UpdateKind::rewrites;
  } else {
    update.kind = program.are_formulas(statement.subscripts) ? UpdateKind::recurs : UpdateKind::in_order;
  }
  return update;
}

std::optional<Fold> fold_of(Program& program, const Statement& statement, const std::vector<ExprId>& old) {
  if (old.empty() || !reads_elsewhere(program, statement).empty() ||
      program.exprs.reads(statement.filter, statement.array))
    return std::nullopt;
  const auto fold = find_fold(program.exprs, statement.value, old);
  // Left of `??`, the same element is another node.
  return fold && program.exprs.reads(fold->item, statement.array) ? std::nullopt : fold;
}

}  // namespace ricci
