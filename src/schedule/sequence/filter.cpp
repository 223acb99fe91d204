#include "schedule/sequence/sequence.hpp"

namespace ricci {

void plan_filter(PlanBuilder& builder, const Reading& reading, BufferId lengths) {
  const Tuning& tuning = builder.tuning;
  SequenceNest rows(builder, reading);
  Nest& nest = rows.nest;
  rows.add_take();
  nest.arrange(true);
  nest.put_lanes_on_inner();
  std::int64_t tile = tuning.filter_items;
  if (builder.is_gpu()) {
    Traversal& traversal = nest.routine.traversal;
    traversal.threads =
        static_cast<int>(reading.count > hardware::warp_size * tile ? tuning.threads : hardware::warp_size);
    traversal.packs = static_cast<int>(tile);
    tile *= traversal.threads;
  }
  const std::int64_t tiles = ceil_div(reading.count, tile);
  const std::int64_t all = nest.outer_count() * tiles;
  const std::int64_t grain =
      builder.is_gpu() || tiles > 1 ? 1 : ceil_div(tuning.task_items, reading.count + hardware::line_bytes);
  const BufferId status = builder.add_scratch(DType::uint64, {tiles > 1 ? all + 1 : 1});
  if (tiles > 1) builder.clear(status);
  const kernel::filter::Schedule schedule{.grain = grain,
                                          .tiles = tiles,
                                          .status = KernelArgument::address(status),
                                          .lengths = KernelArgument::address(lengths)};
  Launch launch = nest.launch(skeletons::Filter{.tile = static_cast<int>(tile)}, schedule, ceil_div(all, grain));
  launch.is_chained = tiles > 1;
  if (builder.is_gpu()) launch.shared_bytes = 2 * tile + 256;
  builder.add(std::move(launch), "");
}

}  // namespace ricci
