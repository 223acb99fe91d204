// How the points of a nest are dealt out to threads, for the skeletons that several forms share.

#include "schedule/pointwise/schedule.hpp"
#include "lower/partials.hpp"

namespace ricci {
namespace {

/// How many outputs make a CPU task, when each has `items` iterations. Outputs that run side by side get a full strip.
std::int64_t grain(const PlanBuilder& builder, const Nest& nest, std::int64_t items) {
  const std::int64_t outputs = std::max<std::int64_t>(1, builder.tuning.task_items / nest.weight() / items);
  const bool side_by_side = nest.routine.shape.inner_rank > 0 && !nest.lanes_are_inner();
  const std::int64_t wanted = side_by_side ? std::max(outputs, builder.tuning.strip_items) : outputs;
  constexpr std::int64_t lines = 64;
  const std::int64_t even = ceil_div(nest.outer_count(), std::max<std::int64_t>(1, nest.outer_count() / wanted));
  return even < lines ? even : ceil_div(even, lines) * lines;
}

/// The threads that share one output on a GPU, or one pack of them.
std::int64_t group_size(const PlanBuilder& builder, const Nest& nest, std::int64_t groups, std::int64_t packs) {
  const Tuning& tuning = builder.tuning;
  const std::int64_t most = std::min(tuning.threads, ceil_power(std::min(packs, tuning.threads)));
  const std::int64_t filling =
      ceil_div(builder.request.target.multiprocessors * tuning.blocks_per_multiprocessor * tuning.threads, groups);
  if (!nest.lanes_are_inner()) {
    // Neighbouring threads take neighbouring outputs, a warp of them if there are that many.
    const std::int64_t width = std::min<std::int64_t>(32, ceil_power(groups));
    return std::min({most, ceil_power(filling), tuning.threads / width});
  }
  // A short row's threads should each have a few accesses in flight, and a longer row's should coalesce.
  const std::int64_t least = std::clamp<std::int64_t>(packs / 3, 1, 8);
  return std::min(
      most,
      ceil_power(std::max({packs / tuning.member_packs, least, std::min(filling, packs / nest.routine.shape.packs)})));
}

/// How a reduction is shared out.
struct Split {
  std::int64_t items;  ///< of each output, in packs
  std::int64_t share;  ///< a GPU's threads for each output, or a CPU's outputs for each task
  std::int64_t tiles;  ///< of outputs
  std::int64_t parts;  ///< of their items
};

Split split_on_gpu(const PlanBuilder& builder, Nest& nest) {
  const Tuning& tuning = builder.tuning;
  Shape& shape = nest.routine.shape;
  const bool along = nest.lanes_are_inner();
  shape.threads = static_cast<int>(tuning.threads);
  if (along) {
    nest.vectorize(tuning.reduce_packs);
  } else if (nest.weight() < 16) {
    shape.packs = static_cast<int>(2 * tuning.reduce_packs);
    // Neighbouring outputs are neighbours in memory, so a thread can take a pack of them.
    if (nest.lane_extent() % 4 == 0 && nest.outer_count() >= 32) nest.vectorize(tuning.reduce_packs, 4);
  }
  const std::int64_t items = along ? nest.pack_count(nest.inner_count()) : nest.inner_count();
  const std::int64_t groups = nest.outer_count() / (along ? 1 : shape.lanes);
  const std::int64_t group = group_size(builder, nest, groups, items);
  const std::int64_t tiles = ceil_div(groups, tuning.threads / group);
  const std::int64_t parts = along ? ceil_div(nest.inner_count(), tuning.part_items)
                                   : ceil_div(items, ceil_div(2 * tuning.part_items, tuning.threads / group));
  // Where a few tiles have many outputs each, more parts cost more to merge than they gain: reduce/columns, H200.
  const std::int64_t blocks = tuning.blocks_per_multiprocessor / (shape.lanes > 1 && !along && tiles <= 4 ? 2 : 1);
  return {items, group, tiles,
          std::clamp<std::int64_t>(builder.request.target.multiprocessors * blocks / tiles, 1, parts)};
}

Split split_on_cpu(const PlanBuilder& builder, Nest& nest) {
  constexpr std::int64_t enough_tasks = 1024;
  const Tuning& tuning = builder.tuning;
  Shape& shape = nest.routine.shape;
  const std::int64_t items = nest.inner_count();
  std::int64_t part_items = tuning.part_items;
  if (nest.lanes_are_inner()) {
    const bool bundles = shape.outer_rank > 0 && nest.weight() == 1 && nest.lane_extent() >= 256 &&
                         nest.extent(shape.outer_rank - 1) >= 4 * tuning.reduce_bundle;
    if (bundles) shape.bundle = static_cast<int>(tuning.reduce_bundle);
    deal_to_lanes(nest);
  } else {
    part_items = std::max<std::int64_t>(256, part_items / std::min(nest.outer_count(), tuning.strip_items));
  }
  const std::int64_t parts = ceil_div(items, part_items);
  const std::int64_t share = ceil_div(grain(builder, nest, ceil_div(items, parts)), shape.bundle) * shape.bundle;
  const std::int64_t tiles = ceil_div(nest.outer_count(), share);
  return {items, share, tiles, std::clamp<std::int64_t>(enough_tasks / tiles, 1, parts)};
}

}  // namespace

void deal_to_lanes(Nest& nest) {
  Shape& shape = nest.routine.shape;
  shape.lanes = nest.lane_extent() >= 256 ? 64 / std::min(shape.bundle, 2) : nest.lane_extent() >= 32 ? 16 : 8;
  const bool is_narrow = any_of(nest.routine.parameters,
                                [](const Parameter& array) { return array.is_pointer && bytes_of(array.type) < 4; });
  shape.packs = is_narrow || nest.weight() >= 8 ? 1 : std::max(1, shape.lanes / 16);
}

Launch launch_in_order(PlanBuilder& builder, Nest& nest, Skeleton skeleton) {
  if (!builder.is_gpu()) {
    const std::int64_t outputs = grain(builder, nest, nest.inner_count());
    return nest.launch(skeleton, {KernelArgument::constant(outputs)}, ceil_div(nest.outer_count(), outputs));
  }
  // Long serial loops want small blocks, so that few of them still reach every multiprocessor.
  const int threads = nest.routine.shape.threads =
      nest.routine.shape.inner_rank > 0 ? 32 : static_cast<int>(builder.tuning.threads);
  return nest.launch(skeleton, {KernelArgument::constant(nest.outer_count())}, ceil_div(nest.outer_count(), threads));
}

void schedule_loop(PlanBuilder& builder, Nest& nest, std::string_view purpose) {
  nest.arrange(true);
  builder.add(launch_in_order(builder, nest, Skeleton::loop), purpose);
}

void schedule_reduce(PlanBuilder& builder, Nest& nest, std::string_view purpose) {
  nest.arrange(false);
  const std::int64_t outputs = nest.outer_count();
  const Split split = builder.is_gpu() ? split_on_gpu(builder, nest) : split_on_cpu(builder, nest);
  const std::int64_t part_items = ceil_div(split.items, split.parts);
  const std::int64_t parts = ceil_div(split.items, part_items);
  const std::int64_t totals = builder.tuning.threads * (nest.lanes_are_inner() ? 1 : nest.routine.shape.lanes);
  Launch launch =
      nest.launch(Skeleton::reduce,
                  {KernelArgument::constant(split.share), KernelArgument::constant(parts),
                   KernelArgument::constant(part_items), add_partials(builder, nest.routine, outputs, parts)},
                  split.tiles * parts);
  launch.shared_bytes = totals * total_bytes(launch.routine);
  const Cost combining = cost_of_combining(launch.routine, outputs, parts);
  builder.add(std::move(launch), purpose);
  if (parts > 1)
    builder.add_finish(builder.is_gpu() ? ceil_div(outputs, builder.tuning.threads / 32) : split.tiles,
                       "combine the parts", combining);
}

}  // namespace ricci
