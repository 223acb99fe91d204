// Rows whose items, or those of them that are kept, stay in registers, shared memory or the cache.

#include <cmath>

#include "schedule/sequence/sequence.hpp"

namespace ricci {
namespace {

/// Whether rows read the same memory at one position, as queries do the points that they are compared with.
bool rows_share_reads(const PlanBuilder& builder, const Reading& reading) {
  const Program& program = builder.program;
  const Expr& pattern = program[reading.pattern];
  const auto is_own = [&](const Expr& expr) {
    return expr.as<Load>() && contains(expr.free, index_of(pattern)) && depends_on(expr, reading.rows);
  };
  return !program.exprs.any_under(pattern.operands[0], is_own) && !program.exprs.any_under(pattern.operands[1], is_own);
}

/// Puts the lanes across the rows if the items lie that way, if they share their reads, or if a row is too short to
/// fill them.
void choose_lanes(const PlanBuilder& builder, const Reading& reading, Nest& nest) {
  Traversal& traversal = nest.routine.traversal;
  const bool is_short =
      !builder.is_gpu() && nest.inner_count() < (nest.reads_anywhere() ? 4 : 1) * hardware::vector_lanes;
  const bool is_across = (!nest.lanes_are_inner() || is_short || rows_share_reads(builder, reading)) &&
                         traversal.outer_rank > 0 &&
                         nest.extent(traversal.outer_rank - 1) >= builder.tuning.across_rows;
  traversal.lane_dim = is_across ? traversal.outer_rank - 1 : traversal.rank - 1;
  if (is_across && !builder.is_gpu()) nest.stage_row_inputs();
}

/// `comparisons` is for each item.
template <class One>
void launch_rows(PlanBuilder& builder, Nest& nest, const One& skeleton, std::int64_t outputs, double comparisons) {
  const std::int64_t rows = nest.outer_count();
  const std::int64_t items = nest.inner_count();
  const std::int64_t bytes = nest.routine.sinks.sequence.value().bytes();
  const std::int64_t grain = builder.is_gpu()
                                 ? nest.routine.traversal.threads / skeleton.group
                                 : round_up(ceil_div(builder.tuning.task_items, items), hardware::vector_lanes);
  Launch launch = nest.launch(skeleton, kernel::RowsInOrder{.grain = grain, .outputs = outputs}, ceil_div(rows, grain));
  if (builder.is_gpu()) launch.shared_bytes = grain * (skeleton.capacity + (skeleton.capacity - 1) / 16 + 1) * bytes;
  launch.cost.operations += comparisons * static_cast<double>(rows) * static_cast<double>(items);
  builder.add(std::move(launch), "");
}

}  // namespace

void plan_top_k(PlanBuilder& builder, const Reading& reading) {
  const Tuning& tuning = builder.tuning;
  SequenceNest rows(builder, reading);
  Nest& nest = rows.nest;
  const std::int64_t outputs = rows.add_take();
  nest.arrange(true);
  choose_lanes(builder, reading, nest);
  skeletons::TopK skeleton{.capacity = static_cast<int>(reading.demand.kept())};
  if (builder.is_gpu()) {
    const std::int64_t least = nest.lanes_are_inner() ? tuning.top_lanes : 1;
    const std::int64_t wanted = std::max(least, ceil_power(ceil_div(tuning.top_threads, nest.outer_count())));
    skeleton.group = static_cast<int>(std::clamp<std::int64_t>(
        std::min(wanted, floor_power(reading.count / 2 / skeleton.capacity)), 1, hardware::warp_size));
    nest.routine.traversal.threads = static_cast<int>(tuning.small_threads);
    nest.routine.traversal.packs = static_cast<int>(tuning.top_packs);
  }
  launch_rows(builder, nest, skeleton, outputs, 1);
}

void plan_network(PlanBuilder& builder, const Reading& reading) {
  SequenceNest rows(builder, reading);
  Nest& nest = rows.nest;
  const std::int64_t outputs = rows.add_take();
  nest.arrange(true);
  choose_lanes(builder, reading, nest);
  skeletons::SortRows skeleton{
      .capacity = static_cast<int>(ceil_power(std::max(reading.count, builder.is_gpu() ? 1 : hardware::vector_lanes)))};
  if (builder.is_gpu()) {
    Traversal& traversal = nest.routine.traversal;
    const std::int64_t held = builder.tuning.network_items / (nest.routine.sinks.sequence.value().bytes() > 8 ? 2 : 1);
    traversal.packs = static_cast<int>(std::min<std::int64_t>(skeleton.capacity, held));
    skeleton.group = skeleton.capacity / traversal.packs;
    traversal.threads = std::max(skeleton.group, static_cast<int>(nest.lanes_are_inner() ? builder.tuning.small_threads
                                                                                         : builder.tuning.threads));
  }
  launch_rows(builder, nest, skeleton, outputs, std::pow(std::log2(skeleton.capacity), 2) / 2);
}

}  // namespace ricci
