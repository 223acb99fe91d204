#include "ir/uses.hpp"

#include "ir/interruption.hpp"

namespace ricci {
namespace {

class Walker {
 public:
  Walker(const Program& program, Span span) : program_(program), span_(span) {}

  void visit(ExprId id) {
    const Expr& expr = program_[id];
    if (expr.operands.empty() && expr.formula) return;
    if (seen_.find(id)) return;
    if (++visits_ > 10 * limits::nodes) refuse_too_many_nodes(span_);
    if (expr.as<Select>()) {
      visit(expr.operands[0]);
      visit_guarded({expr.operands[0], true}, {expr.operands[1]});
      visit_guarded({expr.operands[0], false}, {expr.operands[2]});
    } else if (const auto* reduce = expr.as<Reduce>()) {
      if (is_sequence(reduce->reducer)) visit(expr.operands.back());
      uses.push_back({id, guards_, within_});
      visit_loops(expr, reduce->indices);
    } else {
      if (expr.as<Require>()) visit(expr.operands[1]);
      for (const ExprId operand : expr.operands) visit(operand);
      if (expr.as<Load>() || expr.as<Require>()) uses.push_back({id, guards_, within_});
    }
    seen_.remember(id, true);
  }

  void visit_guarded(Guard guard, const std::vector<ExprId>& ids) {
    const std::size_t mark = seen_.mark();
    const bool trivial = program_.exprs.is_true(guard.condition);
    if (!trivial) guards_.push_back(guard);
    for (const ExprId id : ids) visit(id);
    if (!trivial) guards_.pop_back();
    seen_.leave(mark);
  }

  std::vector<Use> uses;

 private:
  void visit_loops(const Expr& expr, const std::vector<IndexId>& indices) {
    std::size_t mark = 0;
    for (std::size_t k = 0; k < indices.size(); ++k) {
      visit(range_of(expr, k).start);
      visit(range_of(expr, k).stop);
      if (k == 0) mark = seen_.mark();
      within_.push_back(indices[k]);
    }
    visit(expr.operands[1]);
    visit_guarded({expr.operands[1], true}, {expr.operands[0]});
    within_.resize(within_.size() - indices.size());
    seen_.leave(mark);
  }

  const Program& program_;
  Span span_;
  Scopes<ExprId, bool> seen_;
  std::vector<Guard> guards_;
  std::vector<IndexId> within_;
  std::size_t visits_ = 0;
};

}  // namespace

std::vector<Use> uses_in(const Program& program, const Statement& statement) {
  Interruptible::poll();
  Walker walker(program, statement.span);
  std::vector<ExprId> guarded = {statement.value};
  append(guarded, statement.subscripts);
  for (const Loop& loop : statement.loops) {
    walker.visit(program.indices[loop.index].range.start);
    walker.visit(program.indices[loop.index].range.stop);
  }
  walker.visit(statement.filter);
  walker.visit_guarded({statement.filter, true}, guarded);
  return std::move(walker.uses);
}

void offer_reductions(const Program& program, const Statement& statement, const std::function<bool(const Use&)>& take) {
  std::vector<IndexId> taken;
  for (const Use& use : uses_in(program, statement)) {
    const auto* const reduce = program[use.expr].as<Reduce>();
    if (reduce && !any_of(use.within, [&](IndexId index) { return contains(taken, index); }) && take(use))
      append(taken, reduce->indices);
  }
}

Claim reached(Prover& prover, const Use& use, Iteration iteration) {
  // Innermost first: those guards are the likeliest to matter, should the prover's budget run out.
  Claim claim;
  for (auto guard = use.guards.rbegin(); guard != use.guards.rend(); ++guard) {
    claim = std::move(claim) && prover.holds(guard->condition, guard->truth, iteration);
  }
  for (const IndexId index : use.within) prover.value(index, iteration);
  return claim;
}

}  // namespace ricci
