#include "ir/dependence.hpp"

namespace ricci {

std::vector<Use> reads_elsewhere(const Program& program, const Statement& statement) {
  std::vector<Use> uses = uses_in(program, statement);
  std::erase_if(uses, [&](const Use& use) {
    const Expr& expr = program[use.expr];
    return !expr.as<Load>() || expr.as<Load>()->array != statement.array || expr.operands == statement.subscripts;
  });
  return uses;
}

Claim writes(Prover& prover, const Statement& writer, const std::vector<ExprId>& subscripts) {
  Claim claim;
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    claim = std::move(claim) &&
            same(prover.value(subscripts[axis]), prover.value(writer.subscripts[axis], Iteration::other));
  }
  return std::move(claim) && prover.holds(writer.filter, true, Iteration::other);
}

Claim feeds(Prover& prover, const Program& program, const Statement& writer, const Use& read) {
  Claim claim = writes(prover, writer, program[read.expr].operands);
  return std::move(claim) && reached(prover, read);
}

Claim comes_later(Prover& prover, const Program& program, const Loop& loop) {
  const Linear one = prover.value(loop.index);
  const Linear other = prover.value(loop.index, Iteration::other);
  const Linear step = (loop.backward ? -1 : 1) * prover.value(program.indices[loop.index].range.step);
  return (below({}, step) && below(one, other)) || (below(step, {}) && below(other, one));
}

Claim comes_later(Prover& prover, const Program& program, const std::vector<Loop>& loops) {
  Claim later = Claim::never();
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    later = comes_later(prover, program, *loop) || (agree_on(prover, {*loop}) && later);
  }
  return later;
}

Claim agree_on(Prover& prover, const std::vector<Loop>& loops) {
  Claim claim;
  for (const Loop& loop : loops) {
    claim = std::move(claim) && same(prover.value(loop.index), prover.value(loop.index, Iteration::other));
  }
  return claim;
}

std::vector<IndexId> independent_indices(const Program& program, const Statement& statement,
                                         const std::vector<Loop>& outer, Sizes* sizes) {
  const std::vector<Use> reads = reads_elsewhere(program, statement);
  const bool distinct =
      statement.must_not_collide && all_of(statement.subscripts, [&](ExprId id) { return program[id].formula; });
  std::vector<IndexId> independent;
  for (const Loop& loop : statement.loops) {
    const auto crosses = [&](const auto& touch) {
      Prover prover(program, sizes);
      const Claim apart = differs(prover.value(loop.index), prover.value(loop.index, Iteration::other));
      return prover.possible(apart && agree_on(prover, outer) && touch(prover));
    };
    const auto collides = [&](Prover& prover) {
      return writes(prover, statement, statement.subscripts) && prover.holds(statement.filter, true);
    };
    const auto is_fed = [&](const Use& read) {
      return crosses([&](Prover& prover) { return feeds(prover, program, statement, read); });
    };
    if ((distinct || !crosses(collides)) && !any_of(reads, is_fed)) independent.push_back(loop.index);
  }
  return independent;
}

}  // namespace ricci
