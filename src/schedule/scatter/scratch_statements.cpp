#include "schedule/scatter/scratch_statements.hpp"

#include "lower/lowering.hpp"
#include "schedule/pointwise/schedule.hpp"
#include "schedule/recurrence/recurrence.hpp"

namespace ricci {

void plan_own_map(PlanBuilder& builder, Statement statement, std::string_view purpose) {
  Exprs& exprs = builder.program.exprs;
  statement.value = exprs.convert(statement.value, computed(builder.program.arrays[statement.array].type));
  builder.verify(statement, purpose);
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest, true);
  for (const Loop& loop : statement.loops) lowering.add_axis(loop, false);
  const BufferId buffer = builder.buffers[statement.array];
  if (const auto offset =
          exprs.is_true(statement.filter) ? lowering.offset_of(buffer, statement.subscripts) : std::nullopt) {
    nest.add_store(lowering.place_of(buffer, *offset).value());
    lowering.add_function(Role::value, {statement.value});
    return schedule_map(builder, nest, purpose);
  }
  lowering.begin(Role::run);
  lowering.iterate(statement);
  schedule_loop(builder, nest, purpose);
}

void plan_own_recurrence(PlanBuilder& builder, const Statement& statement, std::string_view purpose) {
  const auto outer = builder.stepping ? std::optional(builder.stepping->index) : std::nullopt;
  const auto recurrence = find_recurrence(builder.program, builder.request.sizes, {&statement}, statement.loops[0], {},
                                          {statement.array}, {outer});
  schedule_recurrence(builder, recurrence.value(), purpose);
}

}  // namespace ricci
