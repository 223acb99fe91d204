#include "schedule/pointwise/pointwise.hpp"

#include "graph/group.hpp"
#include "graph/reductions.hpp"
#include "lower/border.hpp"
#include "schedule/contraction/contraction.hpp"
#include "schedule/pointwise/schedule.hpp"

namespace ricci {
namespace {

void plan_map(PlanBuilder& builder, const Assignment& assignment) {
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  for (const IndexId index : assignment.shape.outer) lowering.add_axis({index}, false);
  if (nest.point_count() < builder.tuning.tuple_points) {
    add_stores(nest, lowering, assignment.targets);
  } else {
    lowering.store_in_packs(assignment.targets);
    lowering.read_in_packs(loads_of(builder.program, assignment.statements));
  }
  if (!lower_with_border(builder, nest, lowering, assignment.statements))
    lowering.add_function(Role::value, assignment.values(false));
  schedule_map(builder, nest, assignment.purpose);
}

void plan_reduce(PlanBuilder& builder, const Assignment& assignment) {
  const Shape& shape = assignment.shape;
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest, shape.is_guarded);
  for (const IndexId index : shape.outer) lowering.add_axis({index}, false);
  lowering.reduce_in_skeleton(shape.inner, shape.passes);
  add_stores(nest, lowering, assignment.targets_at(false));
  if (shape.passes.size() == 1 && assignment.values(true).empty()) {
    if (const auto index = index_of_gathered_rows(builder, builder.program[shape.passes[0].reduction]))
      lowering.gather_packs_along(*index);
  }

  lowering.begin(Role::run);
  const std::vector<Stored> targets = assignment.targets_at(true);
  for (std::size_t k = 0; const ExprId value : assignment.values(true)) {
    const Stored& target = targets[k++];
    nest.emit(Code::output, DType::boolean, {lowering.lower(value)},
              nest.add_item_store(lowering.place_of(target.buffer, target.offset).value()));
  }
  lowering.deliver(shape.passes);
  lowering.add_function(Role::finish, assignment.values(false), assignment.totals());
  schedule_reduce(builder, nest, assignment.purpose);
}

}  // namespace

void plan_nest(PlanBuilder& builder, std::span<const Statement> nest, std::string_view purpose,
               const std::map<ArrayId, BufferId>& targets, std::span<const Statement> column_sums) {
  Assignment assignment{nest, {}, shape_of(builder, nest).value(), purpose, column_sums};
  for (const Statement& statement : nest) {
    const BufferId buffer =
        targets.contains(statement.array) ? targets.at(statement.array) : builder.buffers[statement.array];
    assignment.targets.push_back({buffer, builder.offset_of(buffer, statement.subscripts).value()});
  }
  const auto plan_part = [&](const Statement& part, std::string_view why) {
    plan_nest(builder, {&part, 1}, why, targets);
  };
  switch (assignment.shape.kind) {
    case Shape::Kind::map: return plan_map(builder, assignment);
    case Shape::Kind::reduce: return plan_reduce(builder, assignment);
    case Shape::Kind::rows: return plan_rows(builder, assignment);
    case Shape::Kind::tile: return plan_tiles(builder, assignment, plan_part);
    case Shape::Kind::library: return plan_product(builder, assignment, plan_part);
    case Shape::Kind::ragged: return plan_ragged(builder, assignment);
  }
}

}  // namespace ricci
