// How the points of a nest are dealt out to threads, for the skeletons that several forms share.

#include "schedule/pointwise/schedule.hpp"
#include "lower/partials.hpp"

namespace ricci {
namespace {

/// The threads that share one output on a GPU, or one pack of them.
std::int64_t group_size(const PlanBuilder& builder, const Nest& nest, std::int64_t groups, std::int64_t packs) {
  const Tuning& tuning = builder.tuning;
  const std::int64_t most = std::min(tuning.threads, ceil_power(std::min(packs, tuning.threads)));
  const std::int64_t filling =
      ceil_div(builder.request.target.multiprocessors * tuning.blocks_per_multiprocessor * tuning.threads, groups);
  if (!nest.lanes_are_inner()) {
    // Neighbouring threads take neighbouring outputs, a warp of them if there are that many.
    const std::int64_t width = std::min(hardware::warp_size, ceil_power(groups));
    return std::min({most, ceil_power(filling), tuning.threads / width});
  }
  // A short row's threads should each have a few accesses in flight, and a longer row's should coalesce.
  const std::int64_t least = std::clamp<std::int64_t>(packs / 3, 1, tuning.member_packs);
  return std::min(most, ceil_power(std::max({packs / tuning.member_packs, least,
                                             std::min(filling, packs / nest.routine.traversal.packs)})));
}

/// How a reduction is shared out.
struct Split {
  std::int64_t items;  ///< of each output, in packs
  std::int64_t share;  ///< a GPU's threads for each output, or a CPU's outputs for each task
  std::int64_t tiles;  ///< of outputs
  std::int64_t parts;  ///< of their items
  skeletons::Reduce skeleton{};
};

Split split_on_gpu(const PlanBuilder& builder, Nest& nest) {
  const Tuning& tuning = builder.tuning;
  Traversal& traversal = nest.routine.traversal;
  const bool along = nest.lanes_are_inner();
  traversal.threads = static_cast<int>(tuning.threads);
  if (along) {
    nest.vectorize(tuning.reduce_packs);
  } else if (nest.gathers()) {
    // Neighbouring threads are likely to gather neighbours, which packs would spread over more cache lines.
    traversal.packs = static_cast<int>(tuning.reduce_packs * (nest.weight() < tuning.across_weight ? 2 : 1));
    nest.stage_runs();
  } else if (nest.weight() < tuning.across_weight) {
    traversal.packs = static_cast<int>(2 * tuning.reduce_packs);
    // Neighbouring outputs are neighbours in memory, so a thread can take a pack of them.
    if (nest.lane_extent() % 4 == 0 && nest.outer_count() >= hardware::warp_size)
      nest.vectorize(tuning.reduce_packs, 4);
  }
  const std::int64_t items = along ? nest.pack_count(nest.inner_count()) : nest.inner_count();
  const std::int64_t groups = nest.outer_count() / (along ? 1 : traversal.lanes);
  const std::int64_t group = group_size(builder, nest, groups, items);
  const std::int64_t tiles = ceil_div(groups, tuning.threads / group);
  const std::int64_t parts = along ? ceil_div(nest.inner_count(), tuning.part_items)
                                   : ceil_div(items, ceil_div(2 * tuning.part_items, tuning.threads / group));
  // Where a few tiles have many outputs each, more parts cost more to merge than they gain.
  const std::int64_t blocks =
      tuning.blocks_per_multiprocessor / (traversal.lanes > 1 && !along && tiles <= tuning.few_tiles ? 2 : 1);
  return {items, group, tiles,
          std::clamp<std::int64_t>(builder.request.target.multiprocessors * blocks / tiles, 1, parts)};
}

Split split_on_cpu(const PlanBuilder& builder, Nest& nest) {
  const Tuning& tuning = builder.tuning;
  const Traversal& traversal = nest.routine.traversal;
  skeletons::Reduce skeleton;
  const std::int64_t items = nest.inner_count();
  std::int64_t part_items = tuning.part_items;
  if (nest.lanes_are_inner()) {
    const bool bundles = traversal.outer_rank > 0 &&
                         !any_of(nest.routine.accesses, std::mem_fn(&AffineAccess::at_items)) && nest.weight() == 1 &&
                         nest.lane_extent() >= tuning.long_row &&
                         nest.extent(traversal.outer_rank - 1) >= 4 * tuning.reduce_bundle;
    if (bundles) skeleton.lockstep_rows = static_cast<int>(tuning.reduce_bundle);
    deal_to_lanes(tuning, nest, skeleton.lockstep_rows);
  } else {
    part_items = std::max(tuning.strip_part_items, part_items / std::min(nest.outer_count(), tuning.strip_items));
  }
  const std::int64_t parts = ceil_div(items, part_items);
  const std::int64_t share = round_up(grain_of(tuning, nest, ceil_div(items, parts)), skeleton.lockstep_rows);
  const std::int64_t tiles = ceil_div(nest.outer_count(), share);
  return {items, share, tiles, std::clamp<std::int64_t>(tuning.reduce_tasks / tiles, 1, parts), skeleton};
}

}  // namespace

std::int64_t grain_of(const Tuning& tuning, const Nest& nest, std::int64_t items) {
  const std::int64_t outputs = std::max<std::int64_t>(1, tuning.task_items / nest.weight() / items);
  const bool side_by_side = nest.routine.traversal.has_inner() && !nest.lanes_are_inner();
  const std::int64_t wanted = side_by_side ? std::max(outputs, tuning.strip_items) : outputs;
  const std::int64_t even = ceil_div(nest.outer_count(), std::max<std::int64_t>(1, nest.outer_count() / wanted));
  return even < tuning.task_multiple ? even : round_up(even, tuning.task_multiple);
}

void deal_to_lanes(const Tuning& tuning, Nest& nest, int rows) {
  constexpr int vector = hardware::vector_lanes;
  Traversal& traversal = nest.routine.traversal;
  int narrowest = 4;
  for (const Parameter& array : nest.routine.parameters) {
    if (array.is_pointer) narrowest = std::min<int>(narrowest, bytes_of(array.type));
  }
  // A compiler gives every type of a loop vectors of one size, so the narrowest must fill one.
  traversal.lanes = nest.lane_extent() >= tuning.long_row ? 4 * vector / std::min({rows, 2, narrowest})
                    : nest.lane_extent() >= 2 * vector    ? vector
                                                          : vector / 2;
  traversal.packs = narrowest < 4 || !nest.is_light() ? 1 : std::max(1, traversal.lanes / vector);
}

void schedule_loop(PlanBuilder& builder, Nest& nest, std::string_view purpose) {
  nest.arrange(true);
  const std::int64_t outputs = nest.outer_count();
  if (!builder.is_gpu()) {
    const std::int64_t grain = grain_of(builder.tuning, nest, nest.inner_count());
    return builder.add(nest.launch(skeletons::Loop{}, kernel::Grain{grain}, ceil_div(outputs, grain)), purpose);
  }
  // Long serial loops want small blocks, so that few of them still reach every multiprocessor.
  const std::int64_t threads = nest.routine.traversal.has_inner() ? hardware::warp_size : builder.tuning.threads;
  nest.routine.traversal.threads = static_cast<int>(threads);
  builder.add(nest.launch(skeletons::Loop{}, kernel::loop::GpuSchedule{outputs}, ceil_div(outputs, threads)), purpose);
}

void schedule_reduce(PlanBuilder& builder, Nest& nest, std::string_view purpose) {
  nest.arrange(false);
  const std::int64_t outputs = nest.outer_count();
  Split split = builder.is_gpu() ? split_on_gpu(builder, nest) : split_on_cpu(builder, nest);
  split.skeleton.can_fail = builder.can_fail();
  const bool has_runs = any_of(nest.routine.accesses, std::mem_fn(&AffineAccess::staged));
  const std::int64_t part_items =
      round_up(ceil_div(split.items, split.parts), has_runs ? nest.routine.traversal.packs : 1);
  const std::int64_t parts = ceil_div(split.items, part_items);
  const std::int64_t totals = builder.tuning.threads * (nest.lanes_are_inner() ? 1 : nest.routine.traversal.lanes);
  const KernelArgument partials = add_partials(builder, nest.routine, outputs, parts);
  const auto launch_by = [&](const auto& schedule) {
    return nest.launch(split.skeleton, schedule, split.tiles * parts);
  };
  Launch launch = builder.is_gpu()
                      ? launch_by(kernel::reduce::GpuSchedule{
                            .group = split.share, .parts = parts, .part_packs = part_items, .partials = partials})
                      : launch_by(kernel::reduce::CpuSchedule{
                            .grain = split.share, .parts = parts, .part_items = part_items, .partials = partials});
  launch.shared_bytes = totals * launch.routine.sinks.total_bytes();
  const Cost combining = cost_of_combining(launch.routine, outputs, parts);
  builder.add(std::move(launch), purpose);
  if (parts > 1)
    builder.add_finish(builder.is_gpu() ? ceil_div(outputs, builder.tuning.threads / hardware::warp_size) : split.tiles,
                       "combine the parts", combining);
}

}  // namespace ricci
