#include "check/order.hpp"

#include "ir/dependence.hpp"

namespace ricci {

void order_recurrence(const Program& program, Statement& statement) {
  const std::vector<Use> reads = reads_elsewhere(program, statement);
  if (reads.empty()) return;
  std::vector<Loop> ordered;
  // A loop can go next if, with those before it fixed, no read is fed by one of its later iterations. Taking any such
  // loop leaves every order possible that was possible before.
  const auto fed_late = [&](const Loop& loop) {
    return std::find_if(reads.begin(), reads.end(), [&](const Use& read) {
      Prover prover(program);
      return prover.possible(comes_later(prover, program, loop) && agree_on(prover, ordered) &&
                             feeds(prover, program, statement, read));
    });
  };
  for (std::vector<Loop> left = statement.loops; !left.empty();) {
    const auto next = std::find_if(left.begin(), left.end(), [&](Loop& loop) {
      loop.backward = fed_late({loop.index, false}) != reads.end();
      return !loop.backward || fed_late(loop) == reads.end();
    });
    if (next == left.end()) {
      const std::string& name = program.arrays[statement.array].name;
      refuse(
          ErrorKind::value,
          concat("no order of the loops is sure to write each element of ", name, " before it is read"),
          {program[fed_late({left[0].index, false})->expr].span, program[fed_late({left[0].index, true})->expr].span},
          concat("if the loop as written is what you mean, give ", name,
                 " its starting values in an earlier statement, and end this one with: in order"));
    }
    ordered.push_back(*next);
    left.erase(next);
  }
  statement.loops = std::move(ordered);
}

void refuse_ambiguous_reads(const Program& program, const Statement& statement, std::string_view source) {
  const std::vector<Use> reads = reads_elsewhere(program, statement);
  const auto is_fed = [&](const Use& read, bool from_later) {
    std::vector<Loop> loops = statement.loops;
    for (Loop& loop : loops) loop.backward = loop.backward == from_later;
    Prover prover(program);
    return prover.possible(comes_later(prover, program, loops) && feeds(prover, program, statement, read));
  };
  const auto ahead = std::find_if(reads.begin(), reads.end(), [&](const Use& read) { return is_fed(read, true); });
  const auto behind = std::find_if(reads.begin(), reads.end(), [&](const Use& read) { return is_fed(read, false); });
  if (ahead == reads.end() && behind == reads.end()) return;

  const auto loads = [&](const auto& test) {
    return program.exprs.any_under(statement.value, [&](const Expr& expr) { return expr.as<Load>() && test(expr); });
  };
  const bool reads_other = loads([&](const Expr& load) { return load.as<Load>()->array != statement.array; });
  const auto may_be_own = [&](const Use& read) {
    Prover prover(program);
    return prover.possible(agree_on(prover, statement.loops) && feeds(prover, program, statement, read));
  };
  const bool reads_own = any_of(reads, may_be_own) || loads([&](const Expr& load) {
                           return load.as<Load>()->array == statement.array && load.operands == statement.subscripts;
                         });
  if (ahead == reads.end() && reads_other && !reads_own) return;

  const Span span = program[(ahead != reads.end() ? ahead : behind)->expr].span;
  const std::string& name = program.arrays[statement.array].name;
  refuse(ErrorKind::value,
         concat(quote(source, span), " could mean the old value or the new, since this statement also writes it"),
         {span},
         concat("for the loop as written, which sees its own writes: ", quote(source, statement.span), " in order\n",
                "to run that loop backwards: for i in reversed(range(n))\n",
                "for the old values, write to another name: ", name, "_new[...] = ..."));
}

}  // namespace ricci
