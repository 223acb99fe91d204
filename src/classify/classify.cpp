#include "classify/classify.hpp"

#include "classify/affine.hpp"
#include "ir/dependence.hpp"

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
    if (const auto addend = elsewhere_.empty() ? find_addend() : std::nullopt) {
      const auto on_left = [&](const Loop& loop) {
        return any_of(statement_.subscripts, [&](ExprId id) { return contains(program_[id].free, loop.index); });
      };
      if (!any_of(serial_, on_left)) return {as_sum(*addend), independent_};
      return {Scatter{*addend, !has_formula_target()}, independent_};
    }
    if (!elsewhere_.empty() && has_formula_target()) return {Recurrence{}, independent_};
    return {PlainLoop{}, independent_};
  }

 private:
  [[nodiscard]] DType state_type() const { return computed(program_.arrays[statement_.array].type); }
  [[nodiscard]] bool has_formula_target() const {
    return all_of(statement_.subscripts, [&](ExprId id) { return program_[id].formula; });
  }

  std::optional<ExprId> find_addend() {
    if (program_.exprs.reads(statement_.filter, statement_.array)) return std::nullopt;
    const auto algebra = find_affine_step(program_, statement_.value, own_, state_type());
    const auto* const step = std::get_if<AffineStep>(&algebra);
    return step && step->only_adds && program_.exprs.is_true(step->live) ? std::optional(step->shift) : std::nullopt;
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
        Op::add, old, make_reduce(program_, Reducer::sum, summed, addend, statement_.filter, statement_.span));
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
                 [](const Scatter&) { return std::string("scatter"); },
                 [&](const Recurrence&) {
                   return concat("recurrence, because it reads ",
                                 to_string(program, reads_elsewhere(program, statement).back().expr));
                 },
                 [&](const PlainLoop&) {
                   const std::vector<Use> reads = reads_elsewhere(program, statement);
                   if (reads.empty())
                     return std::string("plain loop, because its writes may collide and do more than add");
                   return concat("plain loop, because it reads ", to_string(program, reads.back().expr),
                                 ", which it also writes");
                 }},
      form.kind);
}

}  // namespace ricci
