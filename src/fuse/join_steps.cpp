// A recurrence with what feeds it, what reads it, and others along the same steps.

#include "fuse/join.hpp"

namespace ricci {
namespace {

/// Whether the statements of a nest can as well run one after another.
bool can_take_turns(const PlanBuilder& builder, const Group& nest) {
  const Effects effects = effects_of(builder, nest);
  const auto has_all_loops = [&](const Statement& one) { return one.loops.size() == nest.statements[0].loops.size(); };
  return nest.kind == Group::Kind::nest && nest.swapped.empty() && all_of(nest.statements, has_all_loops) &&
         (nest.statements.size() == 1 || !intersect(effects.writes, effects.reads));
}

/// Whether a step of the later group may come before the next step of the earlier one. A read of a step that is still
/// to come is left for `find_recurrence` to refuse.
bool may_interleave(const PlanBuilder& builder, const Group& earlier, const Group& later, IndexId time) {
  const Effects first = effects_of(builder, earlier);
  const Effects second = effects_of(builder, later);
  const auto moves = [&](const Statement& statement) {
    return any_of(statement.subscripts, [&](ExprId id) {
      const auto form = builder.request.sizes.affine(id);
      return form && form->coefficients.contains(time);
    });
  };
  const auto is_read_too_soon = [&](const Statement& statement) {
    // A reader must see a half as it is stored.
    return second.reads.contains(statement.array) &&
           (!moves(statement) || is_half(builder.program.arrays[statement.array].type));
  };
  return !intersect(second.writes, first.reads) && !intersect(second.writes, first.writes) &&
         !any_of(earlier.statements, is_read_too_soon);
}

}  // namespace

std::optional<Candidate> join_steps(PlanBuilder& builder, const Group& earlier, const Group& later,
                                    const Joining& joining) {
  if (!all_of(std::array{&earlier, &later},
              [&](const Group* one) { return one->time || can_take_turns(builder, *one); }))
    return std::nullopt;
  std::optional<std::pair<IndexId, IndexId>> times;
  for (const auto& [own, other] : match_loops(builder, earlier, later)) {
    if ((!earlier.time || earlier.time->index == own) && (!later.time || later.time->index == other))
      times = {own, other};
  }
  if (!times || (earlier.time && later.time && earlier.time->backward != later.time->backward) ||
      !may_interleave(builder, earlier, later, times->first))
    return std::nullopt;

  const Group& leader = later.time ? later : earlier;
  const IndexId replaced = later.time ? times->first : times->second;
  Group both{.kind = Group::Kind::recurrence,
             .reads = weaker(earlier.reads, later.reads),
             .origin = leader.origin,
             .time = leader.time,
             .kept = later.time ? later.kept : effects_of(builder, later).writes};
  both.kept.insert(joining.kept.begin(), joining.kept.end());
  for (const Group* group : {&earlier, &later}) {
    for (Statement statement : group->statements) {
      if (group != &leader)
        Substitution(builder.program, {{replaced, builder.program.exprs.index(leader.time->index)}})(statement);
      both.statements.push_back(std::move(statement));
    }
  }
  if (std::ssize(both.statements) > builder.tuning.block_statements) return std::nullopt;
  const Estimate cost = estimate(builder, both);
  return Candidate{std::move(both), cost};
}

}  // namespace ricci
