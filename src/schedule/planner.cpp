#include "schedule/planner.hpp"

#include "fuse/fuse.hpp"
#include "fuse/lift.hpp"
#include "graph/rules.hpp"
#include "plan/locality.hpp"
#include "plan/scratch.hpp"
#include "plan/waits.hpp"
#include "schedule/groups.hpp"
#include "schedule/placement.hpp"

namespace ricci {
namespace {

Plan plan_program(const Request& request, Program& program) {
  PlanBuilder builder(request, program);
  place_arrays(builder);
  const Items items = tree_of(program);
  std::optional<Graph> swept = rewrite(request.rewrites.tree, builder, items);
  Graph operations = swept ? std::move(*swept) : lift_items(builder, items);
  const Scope scope = whole_call(builder);
  operations = rewrite(request.rewrites.lifted, builder, std::move(operations), scope);
  plan_groups(builder, fuse(builder, std::move(operations), scope));
  for (const Statement& statement : program.statements) {
    if (request.binding.runs(program, statement) && !builder.stored.contains(statement.origin))
      builder.note(statement.origin, "not stored: computed where it is read");
  }
  deliver_results(builder);
  merge_in_place(builder.plan);
  if (builder.aliases.empty()) interleave_recurrences(builder.plan, builder.tuning);
  if (builder.is_gpu()) fill_while_waiting(builder.plan);
  place_scratch(builder.plan);
  return std::move(builder.plan);
}

}  // namespace

Plan plan(const Request& request) {
  Forms forms = request.forms;
  Sizes sizes(forms.program, request.arguments);
  Plan result = plan_program(request.with(forms, request.binding, sizes), forms.program);
  result.consulted = request.sizes.consulted();
  result.consulted.insert(sizes.consulted().begin(), sizes.consulted().end());
  return result;
}

}  // namespace ricci
