// Recurrences and blocks whose state fits in registers.

#include "schedule/recurrence/recurrence.hpp"
#include "graph/extents.hpp"
#include "graph/hazards.hpp"
#include "graph/rules.hpp"
#include "schedule/pointwise/checks.hpp"
#include "schedule/pointwise/copies.hpp"
#include "schedule/recurrence/stretches.hpp"
#include "schedule/recurrence/whole_rows.hpp"

namespace ricci {
namespace {

constexpr std::string_view guessing =
    "has no summary, so each stretch starts from a guess, and counts only if that proves right";

void note_step(PlanBuilder& builder, const Recurrence& recurrence, std::string_view step) {
  builder.note(builder.statement,
               concat("along ", builder.program.indices[recurrence.time.index].name, ", the step ", step));
}

/// Runs the steps in stretches, and only if one has failed, the region as the loop that it is.
void plan_with_late_faults(PlanBuilder& builder, const Region& region, const Recurrence& recurrence) {
  std::map<ArrayId, BufferId> before;
  for (const Recurrence::Store& store : recurrence.stores) {
    const BufferId buffer = builder.buffers[store.array];
    if (!before.contains(store.array) && (builder.is_visible(store.array) || recurrence.rereads.contains(store.array)))
      before[store.array] = snapshot(builder, buffer, builder.plan.buffers[buffer].type, "keep the old values");
  }
  const auto monoid = monoid_of(builder, recurrence);
  note_step(builder, recurrence, monoid ? "is " + monoid->description : std::string(guessing));
  const BufferId has_failed = schedule_stretches(builder, recurrence, monoid.get(), {});

  const Table<ArrayId, BufferId> homes = builder.buffers;
  builder.add_seldom({has_failed}, [&] {
    for (const auto& [array, old] : before) {
      copy_buffer(builder, old, homes[array], "put the old values back, if a step has failed");
      // A single statement that fails leaves its target as it was.
      if (!region[0]->block && !builder.defers_faults()) builder.buffers[array] = old;
    }
    std::vector<Statement> statements;
    for (const Statement* statement : region) statements.push_back(*statement);
    builder.program.indices[recurrence.time.index].steps_block
        ? plan_rows_in_threads(builder, statements, recurrence.time,
                               find_rows(builder.program, builder.request.sizes, region))
        : plan_as_written(builder, statements[0], recurrence.rows);
    builder.last_launch().purpose = "find the first fault in order, if there is one";
  });
  builder.buffers = homes;
  builder.await_faults();
}

}  // namespace

void schedule_recurrence(PlanBuilder& builder, const Recurrence& whole, std::string_view purpose) {
  const auto note = [&](std::string_view step) {
    if (purpose.empty()) note_step(builder, whole, step);
  };
  Recurrence recurrence = whole;
  const auto found = algebra_of(builder, recurrence);
  const auto* const algebra = std::get_if<Algebra>(&found);
  if (algebra && may_scan(builder, *algebra, recurrence)) {
    note("is " + to_string(*algebra, recurrence.order()));
    return schedule_with_algebra(builder, whole, recurrence, *algebra, purpose);
  }
  if (!whole.held.empty() && whole.lanes == 1 && is_cut(builder, points_of(builder, whole.rows), whole.time)) {
    if (const auto parts = rewrite(builder.request.rewrites.no_algebra, builder, whole)) {
      note(concat("is a cascade of ", parts->size(), " parts"));
      for (const Recurrence& part : *parts) schedule_recurrence(builder, part, purpose);
      return;
    }
    const auto monoid = monoid_of(builder, whole);
    const bool never_forgets = algebra && algebra->family == Algebra::Family::linear && algebra->is_constant &&
                               (algebra->only_adds || algebra->only_scales);
    if (monoid || (may_guess(builder, whole) && !never_forgets)) {
      note(monoid ? "is " + monoid->description : std::string(guessing));
      schedule_stretches(builder, whole, monoid.get(), purpose);
      return;
    }
  }
  if (algebra) {
    note("is " + to_string(*algebra, recurrence.order()));
    return schedule_in_order(builder, whole, kept_in_order(), purpose);
  }
  note("has no algebra, because " + std::get<std::string>(found));
  schedule_in_order(builder, whole,
                    {"its step has no algebra, and its rows are not cut into stretches",
                     "only a few long rows are, and not if their state passes through cpp= or decides a range"},
                    purpose);
}

std::optional<Recurrence> recurrence_to_plan(PlanBuilder& builder, const Region& region, Loop time,
                                             const std::set<ArrayId>& kept) {
  auto found = recurrence_of(builder, region, time, kept);
  if (auto* const recurrence = std::get_if<Recurrence>(&found)) return std::move(*recurrence);
  if (const auto& obstacle = std::get<1>(found)) builder.plan.obstacles.emplace(builder.statement, *obstacle);
  return std::nullopt;
}

void check_steps(PlanBuilder& builder, const Region& region, Loop time) {
  if (!can_fail(builder, region)) return;
  const std::size_t first = builder.statement;
  for (const Statement* statement : region) {
    builder.statement = statement->origin;
    Statement whole = *statement;
    if (builder.program.indices[time.index].steps_block) whole.loops.insert(whole.loops.begin(), time);
    if (builder.can_fail()) plan_checks(builder, whole);
  }
  builder.await_faults();
  builder.statement = first;
}

void plan_recurrence(PlanBuilder& builder, const Region& region, const Recurrence& recurrence) {
  if (recurrence.edge.fails) return plan_with_late_faults(builder, region, recurrence);
  check_steps(builder, region, recurrence.time);
  if (!recurrence.stores.empty()) schedule_recurrence(builder, recurrence);
}

}  // namespace ricci
