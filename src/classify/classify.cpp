#include "classify/classify.hpp"

#include "ir/dependence.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

class Classifier {
 public:
  Classifier(Program& program, const Statement& statement)
      : program_(program),
        statement_(statement),
        independent_(independent_indices(program, statement)),
        elsewhere_(reads_elsewhere(program, statement)) {
    for (const Loop& loop : statement.loops) (contains(independent_, loop.index) ? parallel_ : serial_).push_back(loop);
    for (const Use& use : uses_in(program, statement)) {
      const Expr& expr = program[use.expr];
      if (expr.as<Load>() && expr.as<Load>()->array == statement.array && expr.operands == statement.subscripts)
        own_.push_back(use.expr);
    }
  }

  Form run() {
    if (serial_.empty()) return {Pointwise{statement_}, independent_};
    if (!elsewhere_.empty())
      return has_formula_target() ? Form{Recurrence{}, independent_} : Form{PlainLoop{}, independent_};
    const bool may_fold = !own_.empty() && !program_.exprs.reads(statement_.filter, statement_.array);
    const auto fold = may_fold ? find_fold(program_.exprs, statement_.value, own_) : std::nullopt;
    const auto on_left = [&](const Loop& loop) {
      return any_of(statement_.subscripts, [&](ExprId id) { return contains(program_[id].free, loop.index); });
    };
    if (any_of(serial_, on_left) || program_.has_ragged_loop(statement_))
      return {Scatter{own_, fold, !has_formula_target()}, independent_};
    if (fold && fold->op == Op::add) return {as_sum(fold->item), independent_};
    return {PlainLoop{}, independent_};
  }

 private:
  [[nodiscard]] DType state_type() const { return computed(program_.arrays[statement_.array].type); }
  [[nodiscard]] bool has_formula_target() const {
    return all_of(statement_.subscripts, [&](ExprId id) { return program_[id].formula; });
  }

  Pointwise as_sum(ExprId addend) {
    std::vector<IndexId> summed;
    for (const Loop& loop : serial_) summed.push_back(loop.index);
    const ExprId old = program_.exprs.make(Load{statement_.array, statement_.result}, state_type(),
                                           statement_.subscripts, statement_.target_span);
    Statement sum = statement_;
    sum.loops = parallel_;
    sum.filter = program_.exprs.boolean(true);
    sum.value = program_.exprs.apply(
        Op::add, old, make_reduce(program_, {Reducer::sum, summed, true}, addend, statement_.filter, statement_.span));
    verify(program_, sum, "classify");
    return {std::move(sum)};
  }

  Program& program_;
  const Statement& statement_;
  std::vector<IndexId> independent_;
  std::vector<Use> elsewhere_;
  std::vector<ExprId> own_;  ///< loads of the element being written
  std::vector<Loop> parallel_;
  std::vector<Loop> serial_;
};

}  // namespace

Form classify(Program& program, const Statement& statement) { return Classifier(program, statement).run(); }

Forms classify(Program program) {
  Forms result{std::move(program), {}};
  for (const Statement& statement : result.program.statements)
    result.forms.push_back(classify(result.program, statement));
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
                 [&](const Recurrence&) {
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
