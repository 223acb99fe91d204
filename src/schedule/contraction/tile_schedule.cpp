// The sizes of a contraction's tiles.

#include "lower/partials.hpp"
#include "schedule/contraction/tiles.hpp"

namespace ricci {
namespace {

/// A thread's totals: as many as its registers hold, while the code stays short and the tiles fill the device.
void choose_registers(const PlanBuilder& builder, const Routine& routine, skeletons::Tile& tile,
                      const Pairing& pairing) {
  const Tuning& tuning = builder.tuning;
  int& height = tile.height;
  int& width = tile.width;
  const bool fills = pairing.rows == 1 ? pairing.columns >= tuning.full_row
                                       : pairing.batches * ceil_div(pairing.rows, tuning.full_tile) *
                                                 ceil_div(pairing.columns, tuning.full_tile) >=
                                             builder.request.target.multiprocessors;
  height = width = static_cast<int>(tuning.tile_items / (fills ? 1 : 2));
  const auto fit = [](int& own, std::int64_t count) {
    while (own > 1 && count <= (own > 4 ? 8 * own : own / 2)) own /= 2;
  };
  fit(height, pairing.rows);
  fit(width, pairing.columns);
  const auto is_too_much = [&] {
    const std::int64_t totals = std::int64_t{height} * width;
    return totals * pairing.cost > tuning.tile_cost ||
           totals * pairing.total_bytes + height * side_bytes(routine, 0) + width * side_bytes(routine, 1) >
               tuning.tile_register_bytes;
  };
  while (height * width > 1 && is_too_much()) (height >= width ? height : width) /= 2;
}

/// Where a few tiles with a short depth would leave most multiprocessors idle, makes them smaller. Returns whether they
/// then fill the device.
bool spread_out(const PlanBuilder& builder, skeletons::Tile& tile, const Pairing& pairing, std::int64_t& threads) {
  const auto is_idle = [&] {
    const std::int64_t each = threads * tile.height * tile.width;
    return 4 * ceil_div(pairing.batches * pairing.rows * pairing.columns, each) <
           3 * builder.request.target.multiprocessors;
  };
  if (tile.nested || pairing.rows == 1 || pairing.depth > 4 * builder.tuning.tile_part || !is_idle() ||
      pairing.rows * pairing.columns < builder.tuning.special_work / 4)
    return false;
  while (tile.height * tile.width > 1 && is_idle()) (tile.height >= tile.width ? tile.height : tile.width) /= 2;
  if (is_idle()) threads = std::min(threads, builder.tuning.small_threads);
  return !is_idle();
}

TileGrid tiles_on_gpu(const PlanBuilder& builder, Nest& nest, skeletons::Tile& tile, const Pairing& pairing) {
  const Tuning& tuning = builder.tuning;
  Routine& routine = nest.routine;
  Traversal& traversal = routine.traversal;
  choose_registers(builder, routine, tile, pairing);
  std::int64_t threads = pairing.rows > 1 ? tuning.threads : tuning.small_threads;
  const bool is_spread = spread_out(builder, tile, pairing, threads);
  const std::int64_t row_threads = ceil_power(ceil_div(pairing.rows, tile.height));
  std::int64_t across =
      std::min({threads / std::min<std::int64_t>(row_threads, 16), tile.nested ? hardware::warp_size : threads,
                ceil_power(ceil_div(pairing.columns, tile.width))});
  std::int64_t down = std::min(threads / across, row_threads);
  while (down * tile.height * side_bytes(routine, 0) > tuning.tile_line_bytes / 2) down /= 2;
  while (!tile.fixed_columns && across * tile.width * side_bytes(routine, 1) > tuning.tile_line_bytes) across /= 2;
  while (down * across < hardware::warp_size) {
    (tile.height > 1 ? down : across) *= 2;
    int& own = tile.height > 1 ? tile.height : tile.width;
    own = std::max(1, own / 2);
  }
  traversal.threads = static_cast<int>(down * across);
  tile.threads_down = static_cast<int>(down);
  traversal.residents =
      static_cast<int>(tuning.tile_residents / std::max<std::int64_t>(traversal.threads, 2 * hardware::warp_size));
  traversal.lanes = !tile.nested && tile.width >= 4 && nest.lane_extent() % 4 == 0 ? 4 : 1;

  const std::int64_t height = down * tile.height;
  const std::int64_t width = across * tile.width;
  const auto staged_bytes = [&](std::int64_t padding) {
    return (height < 4 ? height : height + padding) * side_bytes(routine, 0) +
           (tile.fixed_columns ? 0 : width + padding) * side_bytes(routine, 1);
  };
  const std::int64_t chunk = std::clamp<std::int64_t>(
      floor_power(tuning.tile_bytes / (tile.nested ? 2 : 1) * traversal.threads / staged_bytes(0)), 1,
      std::min<std::int64_t>(traversal.threads, ceil_power(pairing.depth)));
  tile.chunk = static_cast<int>(chunk);
  tile.unrolled = static_cast<int>(
      std::clamp<std::int64_t>(floor_power(tuning.tile_code / (pairing.cost * tile.height * tile.width)), 1, chunk));
  const std::int64_t slots =
      builder.request.target.multiprocessors * tuning.tile_residents * (pairing.rows > 1 ? 1 : 2) / traversal.threads;
  const auto alignment = hardware::pack_bytes * (std::ssize(routine.sides[0]) + std::ssize(routine.sides[1]) + 2);
  return {height, width, is_spread ? 1 : slots / tile_count(pairing, tile.nested, height, width),
          2 * (chunk * staged_bytes(4) + alignment)};
}

TileGrid tiles_on_cpu(const PlanBuilder& builder, Nest& nest, skeletons::Tile& tile, const Pairing& pairing) {
  const Tuning& tuning = builder.tuning;
  const Routine& routine = nest.routine;
  const bool is_light = std::max({pairing.cost, pairing.total_bytes, side_bytes(routine, 1)}) <= tuning.light_pair;
  tile.height = static_cast<int>(std::min<std::int64_t>(pairing.rows, is_light ? tuning.light_rows : 2));
  tile.task_rows = pairing.rows == 1 ? 1 : static_cast<int>(tile.height * tuning.tile_items);
  const std::int64_t width = std::min(
      ceil_power(pairing.columns),
      floor_power(hardware::vector_lanes * tuning.tile_items / std::max<std::int64_t>(4, pairing.total_bytes)));
  tile.task_columns = static_cast<int>(width);
  tile.width = static_cast<int>(std::min(width, 4 * hardware::vector_lanes));
  const std::int64_t line_bytes = std::max(tile.task_rows * side_bytes(routine, 0) / 3,
                                           tile.fixed_columns ? 0 : tile.width * side_bytes(routine, 1));
  tile.chunk = static_cast<int>(
      std::clamp<std::int64_t>(floor_power(tuning.tile_bytes / (line_bytes + 1) + 1), 2, tuning.tile_chunk));

  // Parts change the bits, so they must not follow the threads. The height of a tile may.
  const std::int64_t parts = tuning.tile_tasks / tile_count(pairing, tile.nested, tile.task_rows, width);
  const std::int64_t others = tile_count(pairing, tile.nested, pairing.rows, width);
  const std::int64_t down =
      std::max(ceil_div(pairing.rows, tile.task_rows),
               std::min(ceil_div(builder.request.target.multiprocessors, others), pairing.rows / tuning.thread_rows));
  return {ceil_div(ceil_div(pairing.rows, down), tile.height) * tile.height, width, parts, 0};
}

}  // namespace

std::int64_t side_bytes(const Routine& routine, std::size_t side) {
  std::int64_t bytes = 0;
  for (const DType type : routine.sides[side]) bytes += bytes_of(type);
  return std::max<std::int64_t>(bytes, 1);
}

std::int64_t tile_count(const Pairing& pairing, bool nested, std::int64_t height, std::int64_t width) {
  return pairing.batches * ceil_div(pairing.rows, height) * (nested ? 1 : ceil_div(pairing.columns, width));
}

void schedule_tiles(PlanBuilder& builder, Nest& nest, skeletons::Tile tile, const Pairing& pairing,
                    std::string_view purpose) {
  const Tuning& tuning = builder.tuning;
  const bool has_tensor_cores = builder.is_gpu() && !tile.factors.empty();
  const auto choose = !tile.factors.empty() ? tiles_of_products : builder.is_gpu() ? tiles_on_gpu : tiles_on_cpu;
  const TileGrid grid = choose(builder, nest, tile, pairing);
  const std::int64_t length = tile.nested ? pairing.columns : pairing.depth;
  const std::int64_t unit = tile.nested ? grid.width : tile.chunk;
  const std::int64_t most_parts = pairing.is_in_order && !tile.nested ? 1 : grid.parts;
  const std::int64_t wanted =
      has_tensor_cores ? most_parts : std::max<std::int64_t>(1, std::min(most_parts, length / tuning.tile_part));
  const std::int64_t part_length =
      round_up(std::min(ceil_div(length, wanted), tile.nested ? length : pairing.most_depth), unit);
  const std::int64_t parts = ceil_div(length, part_length);
  const std::int64_t down = ceil_div(pairing.rows, grid.height);
  const std::int64_t across = tile.nested ? 1 : ceil_div(pairing.columns, grid.width);
  const std::int64_t outputs = nest.outer_count();
  const std::int64_t grain = ceil_div(tuning.task_items, parts);
  tile.split = parts > 1;
  const kernel::tile::Schedule schedule{.grain = grain,
                                        .parts = parts,
                                        .part_length = part_length,
                                        .height = grid.height,
                                        .down = down,
                                        .across = across,
                                        .partials = add_partials(builder, nest.routine, outputs, parts)};
  Launch launch = nest.launch(tile, schedule, pairing.batches * down * across * parts);
  const int threads = launch.routine.traversal.threads;
  launch.shared_bytes = grid.shared_bytes;
  const Cost combining = cost_of_combining(launch.routine, outputs, parts);
  builder.add(std::move(launch), purpose);
  const std::int64_t lanes = has_tensor_cores ? kernel::tile::finish_lanes : hardware::warp_size;
  if (parts > 1)
    builder.add_finish(ceil_div(outputs, builder.is_gpu() ? threads / lanes : grain), "combine the parts", combining);
}

}  // namespace ricci
