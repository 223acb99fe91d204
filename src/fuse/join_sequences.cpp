// Statements that read one sequence, and the maps that read what they store.

#include "fuse/join.hpp"
#include "graph/definitions.hpp"
#include "graph/extents.hpp"
#include "graph/reading.hpp"

namespace ricci {
namespace {

/// A map, or a count that may be the length of the sequence. Marks such a count as shared.
bool take_along(PlanBuilder& builder, Group& nest) {
  Program& program = builder.program;
  return nest.kind == Group::Kind::nest && nest.swapped.empty() &&
         std::ranges::all_of(nest.statements, [&](Statement& statement) {
           const Expr& value = program[statement.value];
           if (!sequences::is_count(program, value)) return !builder.terms.has_reduction(statement.value);
           Reduce shared = *value.as<Reduce>();
           shared.is_shared = true;
           statement.value = Substitution(program).rebind(program.exprs.make(shared, value.type, value.operands));
           return true;
         });
}

/// Gives the statement these rows in place of its own.
bool move_to(PlanBuilder& builder, Statement& statement, const std::vector<IndexId>& rows) {
  const std::vector<IndexId> own = rows_in(builder.program, statement);
  if (!run_alike(builder, own, rows)) return false;
  Values values;
  for (std::size_t k = 0; k < rows.size(); ++k) values[own[k]] = builder.program.exprs.index(rows[k]);
  for (Loop& loop : statement.loops) {
    if (values.contains(loop.index)) loop.index = builder.program[values[loop.index]].free[0];
  }
  Substitution(builder.program, std::move(values)).change_parts(statement);
  return true;
}

}  // namespace

std::optional<Candidate> join_sequences(PlanBuilder& builder, Group earlier, Group later, const Joining& joining) {
  const Program& program = builder.program;
  for (Group* group : {&earlier, &later}) {
    if (group->kind != Group::Kind::sequence && !take_along(builder, *group)) return std::nullopt;
  }
  const auto is_read_later = [&](const Statement& own) {
    return any_of(later.statements, [&](const Statement& other) { return reads(program, other, own.array); });
  };
  if (any_of(earlier.statements, is_read_later)) {
    const Statement& own = earlier.statements[0];
    if (earlier.kind != Group::Kind::sequence || !is_definition(builder, own) || !program.exprs.is_true(own.filter))
      return std::nullopt;
    forward(builder, earlier.statements, later.statements, {joining.is_blank, later.reads == Reads::speculative});
    if (joining.kept.empty()) earlier.statements.clear();
  }
  Group both{.kind = Group::Kind::sequence,
             .statements = earlier.statements,
             .reads = weaker(earlier.reads, later.reads),
             .origin = later.origin};
  both.statements.insert(both.statements.end(), later.statements.begin(), later.statements.end());
  const std::vector<IndexId> rows = rows_in(program, both.statements.back());
  for (Statement& statement : both.statements) {
    const sequences::Readers own = shared_in(program, {&statement, 1});
    if ((own.reads.empty() && own.lengths.empty()) || !move_to(builder, statement, rows)) return std::nullopt;
  }
  if (std::ssize(both.statements) > builder.tuning.tuple_folds) return std::nullopt;
  const Estimate cost = estimate(builder, both);
  return Candidate{std::move(both), cost};
}

}  // namespace ricci
