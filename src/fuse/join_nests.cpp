// Maps and reductions that become one kernel, and values that are computed where they are read.

#include "fuse/join.hpp"
#include "graph/definitions.hpp"
#include "graph/races.hpp"
#include "graph/shape.hpp"
#include "ir/contents.hpp"

namespace ricci {
namespace {

std::vector<ExprId> loads_of_target(const PlanBuilder& builder, const Group& nest, const Group& reader) {
  std::vector<ExprId> loads = loads_of(builder.program, reader.statements);
  const std::set<ArrayId> targets = effects_of(builder, nest).writes;
  std::erase_if(loads, [&](ExprId id) { return !targets.contains(builder.program[id].as<Load>()->array); });
  return loads;
}

bool can_be_forwarded(const PlanBuilder& builder, const Group& nest) {
  const Exprs& exprs = builder.program.exprs;
  const auto varies = [&](const Expr& expr) { return has_varying_range(builder.program, expr); };
  return all_of(nest.statements, [&](const Statement& statement) {
    return statement.array == nest.statements[0].array && is_definition(builder, statement) &&
           !exprs.any_under(statement.value, varies) && !exprs.any_under(statement.filter, varies);
  });
}

/// Whether no two of the loads may read one element.
bool are_apart(const PlanBuilder& builder, const std::vector<ExprId>& loads) {
  const Program& program = builder.program;
  return all_of(loads, [&](ExprId one) {
    return all_of(loads, [&](ExprId other) {
      return other <= one ||
             overlap_of(builder.request.sizes, program[one].operands, program[other].operands) == Overlap::apart;
    });
  });
}

Surroundings surroundings(const Group& reader, const Joining& joining) {
  return {joining.is_blank, reader.reads == Reads::speculative};
}

/// A target that other points read goes to a second buffer, if it can.
std::optional<Candidate> without_races(PlanBuilder& builder, Group nest, const Joining& joining) {
  const auto raced = raced_arrays(builder, nest.statements);
  const auto can_swap = [&](ArrayId array) {
    return joining.may_swap && !builder.named.contains(array) && writes_all(builder, nest.statements, array);
  };
  if (!raced || !all_of(*raced, can_swap)) return std::nullopt;
  nest.swapped = *raced;
  return at_its_best(builder, std::move(nest));
}

/// Lanes are laid out for one target, so another that lies crosswise would be written an element at a time.
bool have_one_layout(const PlanBuilder& builder, const std::vector<Statement>& nest) {
  std::map<std::size_t, IndexId> densest;
  return all_of(nest, [&](const Statement& statement) {
    if (statement.loops.empty()) return true;
    const IndexId own = outputs_by_stride(builder, statement).back();
    return densest.emplace(statement.loops.size(), own).first->second == own;
  });
}

std::optional<Candidate> join_as_they_are(PlanBuilder& builder, Group earlier, const Group& later,
                                          const Joining& joining) {
  const auto renamed = on_indices_of(builder, earlier, later);
  if (!renamed) return std::nullopt;
  earlier.statements = *renamed;
  Sizes& sizes = builder.request.sizes;
  Group both = later;
  both.reads = weaker(earlier.reads, later.reads);
  if (const std::vector<ExprId> loads = loads_of_target(builder, earlier, later); !loads.empty()) {
    const auto is_elsewhere = [&](ExprId id) {
      return any_of(earlier.statements, [&](const Statement& one) {
        return one.subscripts != builder.program[id].operands &&
               overlap_of(sizes, one.subscripts, builder.program[id].operands) != Overlap::apart;
      });
    };
    if (!can_be_forwarded(builder, earlier) || (has_long_reduction(builder, earlier) && any_of(loads, is_elsewhere)))
      return std::nullopt;
    forward(builder, earlier.statements, both.statements, surroundings(later, joining));
  }
  std::erase_if(earlier.statements, [&](const Statement& own) {
    return any_of(later.statements, [&](const Statement& other) {
      return own.array == other.array && own.loops.size() == other.loops.size() &&
             overlap_of(sizes, own.subscripts, other.subscripts) == Overlap::same;
    });
  });
  both.statements.insert(both.statements.end(), earlier.statements.begin(), earlier.statements.end());
  return have_one_layout(builder, both.statements) ? without_races(builder, std::move(both), joining) : std::nullopt;
}

}  // namespace

std::optional<std::vector<Statement>> on_indices_of(PlanBuilder& builder, const Group& earlier, const Group& later) {
  const auto shape = shape_of(builder, later.statements);
  if (!shape) return std::nullopt;
  std::vector<IndexId> loops = indices_of(together(builder.program, later.statements).loops);
  std::vector<IndexId> reduced;
  for (const Pass& pass : shape->passes) {
    const std::vector<IndexId>& own = builder.program[pass.reduction].as<Reduce>()->indices;
    reduced.insert(reduced.end(), own.begin(), own.end());
  }
  const std::map<IndexId, IndexId> matched = match_loops(builder, earlier, later, reduced);
  std::vector<IndexId> inner = shape->inner;
  std::set<IndexId> taken;
  Values values;
  for (const auto& [own, other] : matched) {
    IndexId index = other;
    if (contains(reduced, other)) {
      // The passes' indices become loops too.
      if (!contains(loops, inner[0])) {
        Values twins;
        inner = builder.terms.twins_of(inner, twins);
        loops.insert(loops.end(), inner.begin(), inner.end());
      }
      index = inner[(std::ranges::find(reduced, other) - reduced.begin()) % std::ssize(inner)];
    }
    if (!taken.insert(index).second) return std::nullopt;
    if (index != own) values[own] = builder.program.exprs.index(index);
  }
  // Those that are left have the passes' items, if the later one is all at the outer points.
  for (const Loop& loop : earlier.statements[0].loops) {
    if (matched.contains(loop.index)) continue;
    loops.push_back(loop.index);
    taken.insert(loop.index);
  }
  std::erase_if(loops, [&](IndexId index) { return !taken.contains(index); });

  std::vector<Statement> statements = earlier.statements;
  Substitution renamed(builder.program, std::move(values));
  for (Statement& statement : statements) {
    statement.loops.clear();
    for (const IndexId index : loops) statement.loops.push_back({index});
    renamed.change_parts(statement);
  }
  return statements;
}

std::optional<Candidate> join_nests(PlanBuilder& builder, const Group& earlier, const Group& later,
                                    const Joining& joining) {
  auto joined = join_as_they_are(builder, earlier, later, joining);
  if (joined && joined->estimate.cost < HUGE_VAL) return joined;
  const auto first = as_tuples(builder, earlier);
  const auto second = as_tuples(builder, later);
  return first || second ? join_as_they_are(builder, first.value_or(earlier), second.value_or(later), joining)
                         : std::nullopt;
}

std::optional<Candidate> compute_in(PlanBuilder& builder, const Group& nest, const Group& reader,
                                    const Joining& joining) {
  const Statement& first = nest.statements[0];
  const bool is_nest = reader.kind == Group::Kind::nest;
  if (!can_be_forwarded(builder, nest) || reader.fold || (reader.kind == Group::Kind::block && reader.can_fail()) ||
      any_of(reader.statements, [&](const Statement& one) { return builder.program.has_ragged_loop(one); }))
    return std::nullopt;
  // A sequence writes the short reductions in its items out.
  const bool is_written_out =
      reader.kind == Group::Kind::sequence && !has_long_reduction(builder, nest, builder.tuning.reduce_items + 1);
  if (has_long_reduction(builder, nest) && !is_written_out &&
      (!is_nest || !are_apart(builder, loads_of_target(builder, nest, reader))))
    return std::nullopt;
  const Effects own = effects_of(builder, nest);
  const std::set<ArrayId> written = is_nest ? std::set<ArrayId>{} : effects_of(builder, reader).writes;
  if (intersect(written, own.reads) || intersect(written, own.writes)) return std::nullopt;

  Group made = reader;
  if (reader.can_fail()) {
    // Its own expressions must stay as they are, so its kernel looks the values up.
    if (nest.statements.size() > 1 || !joining.is_blank || made.computed.contains(first.array) ||
        reads(builder.program, first, first.array) || !builder.program.exprs.is_true(first.filter) ||
        !writes_all(builder, nest.statements, first.array))
      return std::nullopt;
    made.computed[first.array] = first;
  } else {
    made.reads = weaker(nest.reads, reader.reads);
  }
  forward(builder, nest.statements, made.statements, surroundings(reader, joining));
  return is_nest ? without_races(builder, std::move(made), joining) : at_its_best(builder, std::move(made));
}

}  // namespace ricci
