// How the points of a map are dealt out.

#include "schedule/pointwise/schedule.hpp"

namespace ricci {
namespace {

Launch transposed_on_cpu(const PlanBuilder& builder, Nest& nest) {
  const Routine& routine = nest.routine;
  std::int64_t bytes = 0;
  for (const AffineAccess& access : routine.accesses)
    bytes += access.staged ? std::max(4, bytes_of(computed(routine.parameters[access.pointer].type))) : 0;
  const std::int64_t height = builder.tuning.transpose_height;
  const std::int64_t width =
      std::max(hardware::vector_lanes, floor_power(builder.tuning.transpose_bytes / height / bytes));
  const std::int64_t down = ceil_div(nest.cross_extent(), height);
  const std::int64_t across = ceil_div(nest.lane_extent(), width);
  return nest.launch(skeletons::TransposedMap{.height = static_cast<int>(height), .width = static_cast<int>(width)},
                     kernel::transposed_map::Schedule{.down = down, .across = across},
                     nest.outer_count() / nest.lane_extent() / nest.cross_extent() * down * across);
}

Launch map_on_cpu(const PlanBuilder& builder, Nest& nest) {
  std::int64_t grain = grain_of(builder.tuning, nest, 1);
  // Each thread should have as many tasks.
  if (const std::int64_t tasks = ceil_div(nest.outer_count(), grain), threads = builder.request.target.multiprocessors;
      tasks > threads)
    grain = round_up(ceil_div(nest.outer_count(), tasks / threads * threads),
                     std::min(grain, builder.tuning.task_multiple));
  return nest.launch(skeletons::Map{}, kernel::Grain{grain}, ceil_div(nest.outer_count(), grain));
}

Launch map_on_gpu(const PlanBuilder& builder, Nest& nest, bool turns, bool slides) {
  const Tuning& tuning = builder.tuning;
  Traversal& traversal = nest.routine.traversal;
  traversal.threads = static_cast<int>(turns || slides ? tuning.threads : tuning.small_threads);
  const std::int64_t items = nest.routine.draws() ? tuning.drawn_items : tuning.map_items;
  nest.vectorize(tuning.map_items, hardware::pack_bytes);
  // Rows that are not whole packs would send a thread of most warps the slow way.
  const bool is_odd = traversal.outer_rank > 1 && nest.lane_extent() % traversal.lanes != 0;
  if (is_odd && nest.lane_extent() < tuning.odd_row_packs * traversal.lanes) traversal.lanes = 1;
  // A small map is all latency, which more threads hide better than more packs.
  const bool is_large = nest.outer_count() > tuning.large_map_waves * builder.request.target.multiprocessors *
                                                 hardware::multiprocessor_threads;
  traversal.packs =
      static_cast<int>(std::min<std::int64_t>(traversal.packs, is_large ? ceil_div(items, traversal.lanes) : 1));
  skeletons::Map map;
  map.stacked = turns || (slides && nest.cross_extent() >= 2 * tuning.stack_packs && !nest.has_loops() &&
                          nest.weight() < tuning.stack_weight);
  if (map.stacked) {
    traversal.lanes =
        static_cast<int>(std::min<std::int64_t>(traversal.lanes, turns ? (is_odd ? 1 : 4) : tuning.stack_lanes));
    traversal.packs = static_cast<int>(
        turns ? std::clamp<std::int64_t>(floor_power(tuning.flight_bytes / nest.pack_bytes()), 2, 4)
              : std::clamp<std::int64_t>(floor_power(tuning.stack_weight / nest.weight()), 2, tuning.stack_packs));
  }
  if (map.stacked && !turns) {
    std::int64_t bytes = 0;
    for (const AffineAccess& access : nest.routine.accesses)
      bytes += access.shifts.empty() ? 0 : bytes_of(nest.routine.parameters[access.pointer].type);
    if (nest.routine.sinks.stores.size() > 1) traversal.lanes = 1;
    if (bytes * traversal.lanes * traversal.packs > tuning.stack_bytes) traversal.packs = std::min(traversal.packs, 4);
  }
  const std::int64_t shift = nest.align_target();
  map.shifted = shift != 0;
  std::int64_t row_packs = ceil_div(nest.lane_extent() + shift, traversal.lanes);
  std::int64_t rows = nest.outer_count() / nest.lane_extent();
  std::int64_t bands = 1;
  if (map.stacked) {
    const std::int64_t stacks = ceil_div(nest.cross_extent(), traversal.packs);
    if (turns) map.band_stacks = static_cast<int>(std::min(ceil_power(stacks), is_odd ? 4 : tuning.transpose_height));
    bands = ceil_div(stacks, map.band_stacks);
    rows = rows / nest.cross_extent() * bands * map.band_stacks;
  }
  const std::int64_t run = map.band_stacks > 1 ? kernel::map::run_packs : 1;
  row_packs = ceil_div(row_packs, run);
  const std::int64_t count = rows * row_packs * run;
  return nest.launch(map,
                     kernel::map::GpuSchedule{.count = count, .row_packs = row_packs, .bands = bands, .shift = shift},
                     ceil_div(count, std::int64_t{traversal.threads} * (map.stacked ? 1 : traversal.packs)));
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
  builder.add(turns ? transposed_on_cpu(builder, nest) : map_on_cpu(builder, nest), purpose);
}

}  // namespace ricci
