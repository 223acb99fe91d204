// How the points of a map are dealt out.

#include "schedule/pointwise/schedule.hpp"

namespace ricci {
namespace {

Launch transposed_on_cpu(const PlanBuilder& builder, Nest& nest) {
  Routine& routine = nest.routine;
  std::int64_t bytes = 0;
  for (const AffineAccess& access : routine.accesses)
    bytes += access.staged ? std::max(4, bytes_of(computed(routine.parameters[access.pointer].type))) : 0;
  const std::int64_t height = builder.tuning.transpose_height;
  const std::int64_t width = std::max<std::int64_t>(16, floor_power(builder.tuning.transpose_bytes / height / bytes));
  routine.shape.bundle = static_cast<int>(height);
  routine.shape.lanes = static_cast<int>(width);
  const std::int64_t down = ceil_div(nest.cross_extent(), height);
  const std::int64_t across = ceil_div(nest.lane_extent(), width);
  return nest.launch(Skeleton::transposed_map, {KernelArgument::constant(down), KernelArgument::constant(across)},
                     nest.outer_count() / nest.lane_extent() / nest.cross_extent() * down * across);
}

Launch map_on_gpu(const PlanBuilder& builder, Nest& nest, bool turns, bool slides) {
  const Tuning& tuning = builder.tuning;
  Shape& shape = nest.routine.shape;
  shape.threads = static_cast<int>(turns || slides ? tuning.threads : tuning.small_threads);
  nest.vectorize(tuning.map_items, 16);
  // Rows that are not whole packs would send a thread of most warps the slow way.
  const bool is_odd = shape.outer_rank > 1 && nest.lane_extent() % shape.lanes != 0;
  if (is_odd && nest.lane_extent() < 256 * shape.lanes) shape.lanes = 1;
  // A small map is all latency, which more threads hide better than more packs.
  const bool is_large = nest.outer_count() > 4 * builder.request.target.multiprocessors * 2048;
  shape.packs =
      static_cast<int>(std::min<std::int64_t>(shape.packs, is_large ? ceil_div(tuning.map_items, shape.lanes) : 1));
  shape.stacked =
      turns || (slides && nest.cross_extent() >= 2 * tuning.stack_packs && !nest.has_loops() && nest.weight() < 64);
  if (shape.stacked) {
    shape.lanes = static_cast<int>(std::min<std::int64_t>(shape.lanes, turns ? (is_odd ? 1 : 4) : tuning.stack_lanes));
    shape.packs =
        static_cast<int>(turns ? std::clamp<std::int64_t>(floor_power(256 / nest.pack_bytes()), 2, 4)
                               : std::clamp<std::int64_t>(floor_power(64 / nest.weight()), 2, tuning.stack_packs));
  }
  const std::int64_t shift = nest.align_target();
  std::int64_t row_packs = ceil_div(nest.lane_extent() + shift, shape.lanes);
  std::int64_t rows = nest.outer_count() / nest.lane_extent();
  std::int64_t bands = 1;
  if (shape.stacked) {
    const std::int64_t stacks = ceil_div(nest.cross_extent(), shape.packs);
    if (turns) shape.bundle = static_cast<int>(std::min(ceil_power(stacks), is_odd ? 4 : tuning.transpose_height));
    bands = ceil_div(stacks, shape.bundle);
    rows = rows / nest.cross_extent() * bands * shape.bundle;
  }
  const std::int64_t run = shape.bundle > 1 ? 8 : 1;
  row_packs = ceil_div(row_packs, run);
  const std::int64_t count = rows * row_packs * run;
  return nest.launch(Skeleton::map,
                     {KernelArgument::constant(count), KernelArgument::constant(row_packs),
                      KernelArgument::constant(bands), KernelArgument::constant(shift)},
                     ceil_div(count, std::int64_t{shape.threads} * (shape.stacked ? 1 : shape.packs)));
}

}  // namespace

void schedule_map(PlanBuilder& builder, Nest& nest, std::string_view purpose) {
  nest.arrange(false);
  const bool is_special = nest.outer_count() >= builder.tuning.special_work;
  const bool bordered = nest.routine.functions.size() > 1;
  const bool turns = is_special && (builder.is_gpu() || !bordered) && !nest.has_loops() &&
                     nest.turn_crosswise(builder.tuning.across_rows);
  const bool slides = is_special && !turns && nest.share_pointers();
  if (builder.is_gpu()) return builder.add(map_on_gpu(builder, nest, turns, slides), purpose);
  builder.add(turns ? transposed_on_cpu(builder, nest) : launch_in_order(builder, nest, Skeleton::map), purpose);
}

}  // namespace ricci
