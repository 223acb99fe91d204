#include "classify/classify.hpp"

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
    if (auto recurrence = find_recurrence()) return {std::move(*recurrence), independent_};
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

  std::optional<Recurrence> find_recurrence() {
    if (serial_.size() != 1 || elsewhere_.empty() || !has_formula_target() ||
        !program_.exprs.is_true(statement_.filter))
      return std::nullopt;
    Recurrence recurrence;
    recurrence.time = serial_[0];
    recurrence.reads_old_value = !own_.empty();
    Prover prover(program_);
    const Claim apart = differs(prover.value(serial_[0].index), prover.value(serial_[0].index, Iteration::other));
    if (prover.possible(apart && writes(prover, statement_, statement_.subscripts))) return std::nullopt;
    for (const Use& use : elsewhere_) {
      if (!reads_previous_step(use.expr, serial_[0])) return std::nullopt;
      recurrence.states.push_back(use.expr);
    }
    recurrence.step =
        program_.exprs.rewrite(statement_.value, [&](ExprId id) { return after_first_step(id, serial_[0]); });
    recurrence.algebra = find_affine_step(program_, recurrence.step, recurrence.states, state_type());
    return recurrence;
  }

  /// The other iteration is the one just before the one iteration.
  Claim is_previous(Prover& prover, const Loop& time) const {
    const Linear step = (time.backward ? -1 : 1) * prover.value(program_.indices[time.index].range.step);
    return same(prover.value(time.index, Iteration::other) + step, prover.value(time.index)) &&
           agree_on(prover, parallel_);
  }

  [[nodiscard]] bool reads_previous_step(ExprId load, const Loop& time) const {
    for (std::size_t axis = 0; axis < statement_.subscripts.size(); ++axis) {
      const ExprId subscript = program_[load].operands[axis];
      Prover prover(program_);
      const Claim other = differs(prover.value(subscript), prover.value(statement_.subscripts[axis], Iteration::other));
      if (!program_[subscript].formula || prover.possible(other && is_previous(prover, time))) return false;
    }
    return true;
  }

  /// Settles the conditions that only tell the first step from the rest. Loads and reductions stay as they are.
  std::optional<ExprId> after_first_step(ExprId id, const Loop& time) {
    const Expr& expr = program_[id];
    if (expr.as<Load>() || expr.as<Reduce>() || expr.as<Require>()) return id;
    if (!expr.formula || expr.type != DType::boolean || !contains(expr.free, time.index)) return std::nullopt;
    for (const bool truth : {true, false}) {
      Prover prover(program_);
      Claim claim = prover.holds(id, !truth) && is_previous(prover, time);
      for (std::size_t axis = 0; axis < statement_.subscripts.size(); ++axis) {
        const Linear written = prover.value(statement_.subscripts[axis], Iteration::other);
        claim = std::move(claim) && at_most({}, written) &&
                below(written, prover.value(program_.arrays[statement_.array].shape[axis]));
      }
      if (!prover.possible(claim)) return program_.exprs.boolean(truth);
    }
    return std::nullopt;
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

Forms classify(Program program) {
  Forms result{std::move(program), {}};
  for (const Statement& statement : result.program.statements)
    result.forms.push_back(Classifier(result.program, statement).run());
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
                 [&](const Recurrence& recurrence) {
                   const std::string along = concat("recurrence along ", program.indices[recurrence.time.index].name);
                   if (const auto* step = std::get_if<AffineStep>(&recurrence.algebra))
                     return concat(along, ", affine with the factor ", to_string(program, step->scale));
                   return concat(along, ", not affine because of ",
                                 to_string(program, std::get<ExprId>(recurrence.algebra)));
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
