// The sizes of tiles that matrix instructions multiply.

#include <cmath>
#include <numeric>

#include "schedule/contraction/tiles.hpp"

namespace ricci {
namespace {

constexpr std::int64_t fragment_places = 16;

/// With its parts, and the time that the busiest multiprocessor takes, in products.
std::pair<TileGrid, double> timed_grid(const PlanBuilder& builder, const Pairing& pairing, bool nested,
                                       std::int64_t height, std::int64_t width, std::int64_t residents) {
  const Tuning& tuning = builder.tuning;
  const std::int64_t multiprocessors = builder.request.target.multiprocessors;
  const std::int64_t tiles = tile_count(pairing, nested, height, width);
  const std::int64_t length = nested ? ceil_div(pairing.columns, width) : pairing.depth;
  const std::int64_t most_parts = nested ? length : length / tuning.tile_part;
  const std::int64_t parts = std::max<std::int64_t>(1, std::min(multiprocessors * residents / tiles, most_parts));
  const std::int64_t each = ceil_div(length, parts);
  const auto turns = static_cast<double>(ceil_div(tiles * parts, multiprocessors) * (nested ? each : 1));
  const auto at_a_depth = static_cast<double>(height * width + tuning.matrix_staging * (height + width));
  // A total costs as much as two factors, and four times that if it is a part.
  const auto at_the_end = static_cast<double>(tuning.matrix_staging * (parts > 1 && !nested ? 8 : 2) * height * width);
  return {{height, width, parts, 0},
          turns * (static_cast<double>(nested ? pairing.depth : each) * at_a_depth + at_the_end)};
}

TileGrid fastest_grid(const PlanBuilder& builder, const Pairing& pairing, bool nested, std::int64_t most_totals,
                      std::int64_t residents) {
  const std::int64_t longest = 2 * builder.tuning.full_tile;
  const std::int64_t least_totals = builder.tuning.matrix_warps * fragment_places * fragment_places;
  std::pair<TileGrid, double> best{{}, HUGE_VAL};
  for (std::int64_t height = fragment_places; height <= longest; height *= 2) {
    for (std::int64_t width = std::max(fragment_places, least_totals / height);
         width <= longest && height * width <= std::max(most_totals, least_totals); width *= 2) {
      const auto own = timed_grid(builder, pairing, nested, height, width, residents);
      if (own.second < best.second) best = own;
    }
  }
  return best.first;
}

/// See kernels/cuda/tile_products.cuh.
TileGrid products_on_gpu(const PlanBuilder& builder, Nest& nest, skeletons::Tile& tile, const Pairing& pairing) {
  const Tuning& tuning = builder.tuning;
  Traversal& traversal = nest.routine.traversal;
  const std::int64_t bytes = bytes_of(tile.factors[0].type);
  const std::int64_t total_bytes = std::max<std::int64_t>(4, bytes);
  // Factors that pass through registers need room there, and one more block to hide their latency.
  const std::int64_t share = pairing.is_copied ? 1 : 2;
  traversal.residents = pairing.is_copied ? 2 : 3;
  traversal.threads = static_cast<int>(tuning.matrix_warps * hardware::warp_size);
  const std::int64_t most_totals = traversal.threads * tuning.matrix_total_bytes / total_bytes / share;
  TileGrid grid = fastest_grid(builder, pairing, tile.nested, most_totals, traversal.residents);
  std::int64_t down = 1;
  for (std::int64_t across = 1; down * across < tuning.matrix_warps;)
    (grid.height / down >= grid.width / across ? down : across) *= 2;
  tile.threads_down = static_cast<int>(down);
  tile.height = static_cast<int>(grid.height / down);
  tile.width = static_cast<int>(grid.width * down / tuning.matrix_warps);

  const std::int64_t room = builder.request.target.shared_bytes / traversal.residents - hardware::reserved_shared_bytes;
  const std::int64_t step_bytes = 8 * total_bytes;
  std::int64_t chunk_bytes =
      std::max(step_bytes, std::min(tuning.matrix_chunk_bytes / share, ceil_power(pairing.depth) * bytes));
  tile.buffers = static_cast<int>(pairing.is_copied ? tuning.matrix_buffers : 2);
  const auto staged_bytes = [&] { return tile.buffers * chunk_bytes * (grid.height + grid.width); };
  while (staged_bytes() > room && chunk_bytes > step_bytes) chunk_bytes /= 2;
  tile.chunk = static_cast<int>(chunk_bytes / bytes);
  grid.shared_bytes = std::max(staged_bytes(), grid.height * (grid.width + kernel::tile::totals_padding) * total_bytes);
  tile.unrolled = tile.nested ? 4 : 2;
  traversal.lanes = tile.nested ? 1 : static_cast<int>(std::gcd(bytes == 2 ? 8 : 4, nest.lane_extent()));
  return grid;
}

/// See kernels/cpu/tile_products.hpp. A tile can leave its matrix instructions for the pairs, which changes its bits,
/// so no size follows the threads.
TileGrid products_on_cpu(const PlanBuilder& builder, Nest& nest, skeletons::Tile& tile, const Pairing& pairing) {
  const Tuning& tuning = builder.tuning;
  constexpr std::int64_t square = 2 * hardware::vector_lanes;
  const std::int64_t side = std::max(square, floor_power(hardware::vector_lanes * tuning.tile_items / 2));
  const std::int64_t width = std::clamp(ceil_power(pairing.columns), square, side);
  tile.height = static_cast<int>(tuning.light_rows);
  tile.task_rows = static_cast<int>(round_up(side, std::lcm(square, tuning.light_rows)));
  tile.task_columns = static_cast<int>(width);
  tile.width = static_cast<int>(std::min(width, 2 * square));
  const std::int64_t line_bytes = tile.width * std::max(side_bytes(nest.routine, 0), side_bytes(nest.routine, 1));
  tile.chunk =
      static_cast<int>(std::clamp<std::int64_t>(floor_power(tuning.tile_bytes / line_bytes), 2, tuning.tile_chunk / 2));

  const std::int64_t others = tile_count(pairing, tile.nested, pairing.rows, width);
  const std::int64_t down = std::max(ceil_div(pairing.rows, side), std::min(ceil_div(tuning.tile_tasks / 2, others),
                                                                            pairing.rows / tuning.thread_rows));
  const std::int64_t height = round_up(ceil_div(pairing.rows, down), square);
  return {height, width, tuning.tile_tasks / tile_count(pairing, tile.nested, height, width), 0};
}

}  // namespace

TileGrid tiles_of_products(const PlanBuilder& builder, Nest& nest, skeletons::Tile& tile, const Pairing& pairing) {
  return (builder.is_gpu() ? products_on_gpu : products_on_cpu)(builder, nest, tile, pairing);
}

}  // namespace ricci
