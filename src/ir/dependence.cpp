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
      statement.is_injective || (statement.must_not_collide && program.are_formulas(statement.subscripts));
  // Iterations that meet agree on each index that is independent: in `y[i * n + j]`, that `i` is shows that `j` is.
  std::vector<Loop> agreed = outer;
  const auto is_independent = [&](const Loop& loop) {
    const auto crosses = [&](const auto& touch) {
      Prover prover(program, sizes);
      const Claim apart = differs(prover.value(loop.index), prover.value(loop.index, Iteration::other));
      return prover.possible(apart && agree_on(prover, agreed) && touch(prover));
    };
    const auto collides = [&](Prover& prover) {
      return writes(prover, statement, statement.subscripts) && prover.holds(statement.filter, true);
    };
    const auto is_fed = [&](const Use& read) {
      return crosses([&](Prover& prover) { return feeds(prover, program, statement, read); });
    };
    return (distinct || !crosses(collides)) && !any_of(reads, is_fed);
  };
  const auto shares_axis = [&](const Loop& loop) {
    return any_of(statement.subscripts,
                  [&](ExprId id) { return program[id].free.size() > 1 && contains(program[id].free, loop.index); });
  };
  std::vector<Loop> open = statement.loops;
  for (bool grows = true; grows;) {
    grows = false;
    std::erase_if(open, [&](const Loop& loop) {
      if (!is_independent(loop)) return false;
      if (shares_axis(loop)) agreed.push_back(loop);
      grows = grows || shares_axis(loop);
      return true;
    });
  }
  std::vector<IndexId> independent;
  for (const Loop& loop : statement.loops) {
    if (std::ranges::find(open, loop.index, &Loop::index) == open.end()) independent.push_back(loop.index);
  }
  return independent;
}

}  // namespace ricci
