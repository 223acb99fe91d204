// How the points of a nest are dealt out to threads, for the skeletons that several forms share.

#include "plan/draft.hpp"

namespace ricci {
namespace {

/// How many outputs make a CPU task, when each has `items` iterations. Outputs that run side by side get a full strip.
std::int64_t grain(const Draft& draft, const Nest& nest, std::int64_t items) {
  const std::int64_t outputs = std::max<std::int64_t>(1, draft.tuning.task_items / nest.weight() / items);
  const bool side_by_side = nest.routine.shape.inner_rank > 0 && !nest.lanes_are_inner();
  const std::int64_t wanted = side_by_side ? std::max(outputs, draft.tuning.strip_items) : outputs;
  constexpr std::int64_t lines = 64;
  const std::int64_t even = ceil_div(nest.outer_count(), std::max<std::int64_t>(1, nest.outer_count() / wanted));
  return even < lines ? even : ceil_div(even, lines) * lines;
}

/// The threads that share one output on a GPU, or one pack of them.
std::int64_t group_size(const Draft& draft, const Nest& nest, std::int64_t groups, std::int64_t packs) {
  const Tuning& tuning = draft.tuning;
  const std::int64_t most = std::min(tuning.threads, ceil_power(std::min(packs, tuning.threads)));
  const std::int64_t filling =
      ceil_div(draft.request.target.multiprocessors * tuning.blocks_per_multiprocessor * tuning.threads, groups);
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

}  // namespace

Word add_partials(Draft& draft, std::int64_t outputs, std::int64_t parts) {
  // No reducer's state is larger than a complex128.
  return parts > 1 ? Word::address(draft.add_scratch(DType::complex128, {outputs, parts})) : Word{};
}

void deal_to_lanes(Nest& nest) {
  Shape& shape = nest.routine.shape;
  shape.lanes = nest.lane_extent() >= 256 ? 64 / std::min(shape.bundle, 2) : nest.lane_extent() >= 32 ? 16 : 8;
  const bool is_narrow = any_of(nest.routine.parameters,
                                [](const Parameter& array) { return array.is_pointer && bytes_of(array.type) < 4; });
  shape.packs = is_narrow || nest.weight() >= 8 ? 1 : std::max(1, shape.lanes / 16);
}

Launch launch_in_order(Draft& draft, Nest& nest, Skeleton skeleton) {
  if (!draft.is_gpu()) {
    const std::int64_t outputs = grain(draft, nest, nest.inner_count());
    return nest.launch(skeleton, {Word::constant(outputs)}, ceil_div(nest.outer_count(), outputs));
  }
  // Long serial loops want small blocks, so that few of them still reach every multiprocessor.
  const int threads = nest.routine.shape.threads =
      nest.routine.shape.inner_rank > 0 ? 32 : static_cast<int>(draft.tuning.threads);
  return nest.launch(skeleton, {Word::constant(nest.outer_count())}, ceil_div(nest.outer_count(), threads));
}

void schedule_loop(Draft& draft, Nest& nest, std::string_view purpose) {
  nest.arrange(true);
  draft.add(launch_in_order(draft, nest, Skeleton::loop), purpose);
}

void schedule_reduce(Draft& draft, Nest& nest, std::string_view purpose) {
  const Tuning& tuning = draft.tuning;
  Shape& shape = nest.routine.shape;
  nest.arrange(false);
  const std::int64_t outputs = nest.outer_count();
  const bool is_across = !nest.lanes_are_inner();
  std::int64_t items = nest.inner_count();
  std::int64_t parts = ceil_div(items, tuning.part_items);
  std::int64_t share = 0;  // a GPU's threads for each output, or a CPU's outputs for each task
  std::int64_t tiles = 0;
  if (draft.is_gpu()) {
    shape.threads = static_cast<int>(tuning.threads);
    if (nest.lanes_are_inner()) {
      nest.vectorize(tuning.reduce_packs);
      items = nest.pack_count(items);
    } else if (nest.weight() < 16) {
      shape.packs = static_cast<int>(2 * tuning.reduce_packs);
      // Neighbouring outputs are neighbours in memory, so a thread can take a pack of them.
      if (nest.lane_extent() % 4 == 0 && outputs >= 32) nest.vectorize(tuning.reduce_packs, 4);
    }
    const std::int64_t groups = outputs / (nest.lanes_are_inner() ? 1 : shape.lanes);
    share = group_size(draft, nest, groups, items);
    tiles = ceil_div(groups, tuning.threads / share);
    if (!nest.lanes_are_inner()) parts = ceil_div(items * (tuning.threads / share), 2 * tuning.part_items);
    parts = std::min(parts, std::max<std::int64_t>(
                                1, draft.request.target.multiprocessors * tuning.blocks_per_multiprocessor / tiles));
  } else {
    constexpr std::int64_t enough_tasks = 1024;
    const bool bundles = !is_across && shape.outer_rank > 0 && nest.weight() == 1 && nest.lane_extent() >= 256 &&
                         nest.extent(shape.outer_rank - 1) >= 4 * tuning.reduce_bundle;
    if (bundles) shape.bundle = static_cast<int>(tuning.reduce_bundle);
    if (!is_across) deal_to_lanes(nest);
    if (is_across)
      parts = ceil_div(items, std::max<std::int64_t>(256, tuning.part_items / std::min(outputs, tuning.strip_items)));
    share = ceil_div(grain(draft, nest, ceil_div(items, parts)), shape.bundle) * shape.bundle;
    tiles = ceil_div(outputs, share);
    parts = std::min(parts, std::max<std::int64_t>(1, enough_tasks / tiles));
  }
  const std::int64_t part_items = ceil_div(items, parts);
  parts = ceil_div(items, part_items);

  const Word partials = add_partials(draft, outputs, parts);
  Launch launch =
      nest.launch(Skeleton::reduce,
                  {Word::constant(share), Word::constant(parts), Word::constant(part_items), partials}, tiles * parts);
  launch.shared_bytes =
      draft.is_gpu() ? tuning.threads * (is_across ? launch.routine.shape.lanes : 1) * bytes_of(DType::complex128) : 0;
  draft.add(std::move(launch), purpose);
  if (parts > 1) draft.add_finish(draft.is_gpu() ? ceil_div(outputs, tuning.threads / 32) : tiles, "combine the parts");
}

}  // namespace ricci
