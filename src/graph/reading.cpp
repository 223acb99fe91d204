#include "graph/reading.hpp"

#include "graph/extents.hpp"
#include "graph/group.hpp"

namespace ricci {
namespace {

/// Whether no statement touches what another iteration, or another statement, writes.
bool are_apart(const PlanBuilder& builder, std::span<const Statement> statements, ExprId pattern) {
  const Program& program = builder.program;
  return all_of(statements, [&](const Statement& writer) {
    return !program.exprs.reads(pattern, writer.array) && all_of(statements, [&](const Statement& other) {
      const auto is_in_the_way = [&](ExprId load) {
        return builder.memory_of(program[load].as<Load>()->array) == writer.array &&
               (&other != &writer || program[load].operands != writer.subscripts);
      };
      return (&other == &writer || other.array != writer.array) &&
             !any_of(loads_of(program, {&other, 1}), is_in_the_way);
    });
  });
}

}  // namespace

std::vector<IndexId> Reading::others(const Statement& statement) const {
  std::vector<IndexId> found = indices_of(statement.loops);
  std::erase_if(found, [&](IndexId index) { return contains(rows, index); });
  return found;
}

sequences::Readers shared_in(const Program& program, std::span<const Statement> statements) {
  sequences::Readers found;
  for (const Statement& statement : statements) {
    offer_reductions(program, statement, [&](const Use& use) {
      const Reduce& reduce = *program[use.expr].as<Reduce>();
      std::vector<ExprId>& own = is_fold(reduce.reducer) ? found.lengths : found.reads;
      if (reduce.is_shared && !contains(own, use.expr)) own.push_back(use.expr);
      return reduce.is_shared;
    });
  }
  return found;
}

bool has_shared(const Program& program, std::span<const Statement> statements) {
  return !shared_in(program, statements).reads.empty();
}

std::vector<IndexId> rows_in(const Program& program, const Statement& statement) {
  const std::vector<ExprId> reads = shared_in(program, {&statement, 1}).reads;
  std::vector<IndexId> rows = indices_of(statement.loops);
  if (!reads.empty())
    std::erase_if(rows, [own = rows_of(program, program[reads[0]])](IndexId index) { return !contains(own, index); });
  return rows;
}

std::optional<Reading> reading_of(PlanBuilder& builder, std::span<const Statement> statements) {
  const Program& program = builder.program;
  const sequences::Readers readers = shared_in(program, statements);
  if (readers.reads.empty() || is_search(program[readers.reads[0]])) return std::nullopt;
  Reading reading{statements, readers.reads[0]};
  const Expr& pattern = program[reading.pattern];
  reading.rows = rows_in(program, *std::ranges::find_if(statements, [&](const Statement& one) {
                           return has_shared(program, {&one, 1});
                         }));
  reading.count = builder.count(index_of(pattern));
  const auto is_filter = [&](ExprId id) { return program[id].as<Reduce>()->reducer == Reducer::filter; };
  const auto passes_alike = [&](ExprId id) { return sequences::pass_alike(builder.terms, reading.pattern, id); };
  // A filter's skeleton finds only places, so its reads may have items of their own.
  const auto is_alike = [&](ExprId id) {
    return is_filter(id) && is_filter(reading.pattern) ? passes_alike(id)
                                                       : sequences::are_alike(builder.terms, reading.pattern, id);
  };
  const auto is_row = [&](IndexId index) {
    return contains(reading.rows, index) || program.indices[index].steps_block;
  };
  const auto has_shared_items = [&](ExprId id) {
    const auto is_shared = [](const Expr& expr) { return expr.as<Reduce>() && expr.as<Reduce>()->is_shared; };
    return program.exprs.any_under(program[id].operands[0], is_shared) ||
           program.exprs.any_under(program[id].operands[1], is_shared);
  };
  if (!all_of(readers.reads, is_alike) || any_of(readers.reads, has_shared_items) ||
      !all_of(readers.lengths, passes_alike) || !all_of(rows_of(program, pattern), is_row) ||
      !all_of(readers.reads, [&](ExprId id) { return are_apart(builder, statements, id); }))
    return std::nullopt;
  reading.demand =
      sequences::demand_of(builder.terms, builder.tuning, readers, reading.count, points_of(builder, reading.rows));
  const auto suits = [&](const Statement& statement) {
    const std::vector<IndexId> others = reading.others(statement);
    const sequences::Readers own = shared_in(program, {&statement, 1});
    if (others.size() + reading.rows.size() != statement.loops.size()) return false;
    if (!reading.demand.streams()) return points_of(builder, others) / 2 <= reading.count;
    return own.reads.empty() || sequences::as_stream(builder.terms, statement, own, others);
  };
  return all_of(statements, suits) ? std::optional(reading) : std::nullopt;
}

}  // namespace ricci
