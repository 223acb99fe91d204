#include "classify/classify.hpp"

#include "classify/update.hpp"
#include "ir/dependence.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

/// A statement that adds along loops which are not on its left, as a sum over those.
Pointwise as_sum(Program& program, const Statement& statement, const Update& update) {
  Statement sum = statement;
  sum.loops.clear();
  std::vector<IndexId> summed;
  for (const Loop& loop : statement.loops)
    contains(update.independent, loop.index) ? sum.loops.push_back(loop) : summed.push_back(loop.index);
  const ExprId old =
      program.exprs.make(Load{statement.array, statement.result}, computed(program.arrays[statement.array].type),
                         statement.subscripts, statement.target_span);
  sum.filter = program.always;
  sum.value = program.exprs.apply(
      Op::add, old,
      make_reduce(program, {Reducer::sum, summed, true}, update.fold.value().item, statement.filter, statement.span));
  verify(program, sum, "classify");
  return {std::move(sum)};
}

}  // namespace

bool may_need_filter(const Program& program, Sizes& sizes, const Statement& statement) {
  for (std::size_t axis = 0; axis < statement.subscripts.size() && !program.exprs.is_true(statement.filter); ++axis) {
    if (!sizes.always_within(statement.subscripts[axis], sizes.extent(statement.array, axis))) return true;
  }
  return false;
}

Form classify(Program& program, const Statement& statement) {
  const Update update = classify_update(program, statement);
  if (update.kind == UpdateKind::independent) return {Pointwise{statement}, update.independent};
  if (update.kind == UpdateKind::recurs) return {Recurrent{}, update.independent};
  if (update.kind == UpdateKind::in_order) return {PlainLoop{}, update.independent};
  const auto chooses_bins = [&](const Loop& loop) {
    return !contains(update.independent, loop.index) &&
           any_of(statement.subscripts, [&](ExprId id) { return contains(program[id].free, loop.index); });
  };
  if (any_of(statement.loops, chooses_bins) || program.has_ragged_loop(statement))
    return {Scatter{update.old, update.fold, !program.are_formulas(statement.subscripts)}, update.independent};
  if (update.kind == UpdateKind::adds) return {as_sum(program, statement, update), update.independent};
  return {PlainLoop{}, update.independent};
}

Forms classify(Program program) {
  Forms result{std::move(program), {}};
  for (Statement& statement : result.program.statements) {
    statement.origin = result.forms.size();
    result.forms.push_back(classify(result.program, statement));
  }
  return result;
}

std::string to_string(const Program& program, const Statement& statement, const Form& form) {
  return std::visit(
      Overloaded{[&](const Pointwise& pointwise) {
                   const bool reduces = program.exprs.any_under(
                       pointwise.statement.value, [](const Expr& expr) { return expr.as<Reduce>() != nullptr; });
                   return std::string(reduces ? "reduction" : "map");
                 },
                 [](const Scatter& scatter) {
                   return scatter.fold ? concat("scatter by ", spelling_of(scatter.fold->op))
                                       : std::string(scatter.old.empty() ? "scatter, in which the last write wins"
                                                                         : "scatter, in order within each bin");
                 },
                 [&](const Recurrent&) {
                   return concat("recurrence, because it reads ",
                                 to_string(program, reads_elsewhere(program, statement).back().expr));
                 },
                 [&](const PlainLoop&) {
                   const std::vector<Use> reads = reads_elsewhere(program, statement);
                   if (reads.empty()) return std::string("plain loop, because it updates one element again and again");
                   return concat("plain loop, because it reads ", to_string(program, reads.back().expr),
                                 ", which it also writes");
                 }},
      form.kind);
}

}  // namespace ricci
