#include "schedule/pointwise/own_maps.hpp"

#include "lower/assignment.hpp"
#include "schedule/pointwise/schedule.hpp"

namespace ricci {

void plan_own_maps(PlanBuilder& builder, std::vector<Statement> statements, std::string_view purpose) {
  if (const std::int64_t most = builder.tuning.tuple_stores; std::ssize(statements) > most) {
    plan_own_maps(builder, {statements.begin() + most, statements.end()}, purpose);
    statements.resize(most);
  }
  if (statements.empty()) return;
  Exprs& exprs = builder.program.exprs;
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest, true);
  for (const Loop& loop : statements[0].loops) lowering.add_axis(loop, false);
  std::vector<Stored> targets;
  std::vector<ExprId> values;
  for (Statement& statement : statements) {
    statement.value = exprs.convert(statement.value, computed(builder.program.arrays[statement.array].type));
    builder.verify(statement, purpose);
    values.push_back(statement.value);
    const BufferId buffer = builder.buffers[statement.array];
    const auto offset =
        exprs.is_true(statement.filter) ? lowering.offset_of(buffer, statement.subscripts) : std::nullopt;
    if (offset) targets.push_back({buffer, *offset});
  }
  if (targets.size() == statements.size()) {
    add_stores(nest, lowering, targets);
    lowering.add_function(Role::value, values);
    return schedule_map(builder, nest, purpose);
  }
  lowering.begin(Role::run);
  for (const Statement& statement : statements) lowering.iterate(statement);
  schedule_loop(builder, nest, purpose);
}

}  // namespace ricci
