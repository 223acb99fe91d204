#include "check/order.hpp"

#include <set>

#include "ir/dependence.hpp"

namespace ricci {

namespace {

/// None if there is no order even where all of `lags` are positive. `culprits` are then a read behind and one ahead.
std::optional<std::vector<Loop>> find_order(const Program& program, const Statement& statement,
                                            const std::vector<Use>& reads, const std::vector<ExprId>& lags,
                                            std::vector<Span>& culprits) {
  std::vector<Loop> ordered;
  // A loop can go next if, with those before it fixed, no read is fed by one of its later iterations. Taking any such
  // loop leaves every order possible that was possible before.
  const auto fed_late = [&](const Loop& loop) {
    return std::find_if(reads.begin(), reads.end(), [&](const Use& read) {
      Prover prover(program);
      Claim late =
          comes_later(prover, program, loop) && agree_on(prover, ordered) && feeds(prover, program, statement, read);
      for (const ExprId lag : lags) late = late && below(Linear{}, prover.value(lag));
      return prover.possible(late);
    });
  };
  for (std::vector<Loop> left = statement.loops; !left.empty();) {
    const auto next = std::find_if(left.begin(), left.end(), [&](Loop& loop) {
      loop.backward = fed_late({loop.index, false}) != reads.end();
      return !loop.backward || fed_late(loop) == reads.end();
    });
    if (next == left.end()) {
      for (const bool backward : {false, true})
        culprits.push_back(program[fed_late({left[0].index, backward})->expr].span);
      return std::nullopt;
    }
    ordered.push_back(*next);
    left.erase(next);
  }
  return ordered;
}

/// The integer host scalars in the subscripts of `reads`, but not in the target's.
std::vector<ExprId> lags_of(const Program& program, const Statement& statement, const std::vector<Use>& reads) {
  std::vector<ExprId> lags;
  std::set<ExprId> seen;
  for (const bool of_reads : {false, true}) {
    std::vector<ExprId> pending = of_reads ? std::vector<ExprId>{} : statement.subscripts;
    for (const Use& read : of_reads ? reads : std::vector<Use>{}) append(pending, program[read.expr].operands);
    while (!pending.empty()) {
      const ExprId id = pending.back();
      const Expr& expr = program[id];
      pending.pop_back();
      if (!seen.insert(id).second) continue;
      if (of_reads && expr.as<HostScalar>() && expr.type == DType::int64) lags.push_back(id);
      append(pending, expr.operands);
    }
  }
  return lags;
}

}  // namespace

std::vector<ExprId> order_recurrence(const Program& program, Statement& statement) {
  const std::vector<Use> reads = reads_elsewhere(program, statement);
  if (reads.empty()) return {};
  std::vector<Span> culprits;
  for (const std::vector<ExprId>& lags : {{}, lags_of(program, statement, reads)}) {
    culprits.clear();
    if (auto order = find_order(program, statement, reads, lags, culprits)) {
      statement.loops = std::move(*order);
      return lags;
    }
  }
  const std::string& name = program.arrays[statement.array].name;
  refuse(ErrorKind::value,
         concat("no order of the loops is sure to write each element of ", name, " before it is read"), culprits,
         concat("if the loop as written is what you mean, give ", name,
                " its starting values in an earlier statement, and end this one with: in order"));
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
                "to run that loop backwards: for i in reversed(range(start, stop))\n",
                "for the old values, write to another name: ", name, "_new[...] = ..."));
}

}  // namespace ricci
