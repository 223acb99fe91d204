// The sizes of a contraction's tiles.

#include "lower/partials.hpp"
#include "schedule/contraction/tiles.hpp"

namespace ricci {
namespace {

struct TileGrid {
  std::int64_t height;  ///< of a tile
  std::int64_t width;
  std::int64_t parts;
  std::int64_t shared_bytes;
};

std::int64_t side_bytes(const Routine& routine, std::size_t side) {
  std::int64_t bytes = 0;
  for (const DType type : routine.sides[side]) bytes += bytes_of(type);
  return std::max<std::int64_t>(bytes, 1);
}

std::int64_t tile_count(const Pairing& pairing, bool nested, std::int64_t height, std::int64_t width) {
  return pairing.batches * ceil_div(pairing.rows, height) * (nested ? 1 : ceil_div(pairing.columns, width));
}

/// A thread's totals: as many as its registers hold, while the code stays short and the tiles fill the device.
void choose_registers(const PlanBuilder& builder, Routine& routine, const Pairing& pairing) {
  constexpr std::int64_t register_bytes = 320;
  constexpr std::int64_t most_cost = 1024;
  int& height = routine.tiling.height;
  int& width = routine.tiling.width;
  const bool fills = pairing.rows == 1
                         ? pairing.columns >= 1 << 14
                         : pairing.batches * ceil_div(pairing.rows, 128) * ceil_div(pairing.columns, 128) >=
                               builder.request.target.multiprocessors;
  height = width = static_cast<int>(builder.tuning.tile_items / (fills ? 1 : 2));
  const auto fit = [](int& own, std::int64_t count) {
    while (own > 1 && count <= (own > 4 ? 8 * own : own / 2)) own /= 2;
  };
  fit(height, pairing.rows);
  fit(width, pairing.columns);
  const auto is_too_much = [&] {
    const std::int64_t totals = std::int64_t{height} * width;
    return totals * pairing.cost > most_cost ||
           totals * pairing.total_bytes + height * side_bytes(routine, 0) + width * side_bytes(routine, 1) >
               register_bytes;
  };
  while (height * width > 1 && is_too_much()) (height >= width ? height : width) /= 2;
}

TileGrid tiles_on_gpu(const PlanBuilder& builder, Nest& nest, const Pairing& pairing) {
  const Tuning& tuning = builder.tuning;
  Routine& routine = nest.routine;
  Tiling& tiling = routine.tiling;
  Shape& shape = routine.shape;
  choose_registers(builder, routine, pairing);
  const std::int64_t threads = pairing.rows > 1 ? tuning.threads : tuning.small_threads;
  const std::int64_t row_threads = ceil_power(ceil_div(pairing.rows, tiling.height));
  std::int64_t across = std::min({threads / std::min<std::int64_t>(row_threads, 16), tiling.nested ? 32 : threads,
                                  ceil_power(ceil_div(pairing.columns, tiling.width))});
  std::int64_t down = std::min(threads / across, row_threads);
  // One depth of both sides must leave room in any GPU's shared memory, twice over.
  constexpr std::int64_t most_line_bytes = 12 << 10;
  while (down * tiling.height * side_bytes(routine, 0) > most_line_bytes / 2) down /= 2;
  while (!tiling.fixed_columns && across * tiling.width * side_bytes(routine, 1) > most_line_bytes) across /= 2;
  while (down * across < 32) {
    (tiling.height > 1 ? down : across) *= 2;
    int& own = tiling.height > 1 ? tiling.height : tiling.width;
    own = std::max(1, own / 2);
  }
  shape.threads = static_cast<int>(down * across);
  shape.bundle = static_cast<int>(down);
  shape.residents = 512 / std::max(shape.threads, 64);
  shape.lanes = !tiling.nested && tiling.width >= 4 && nest.lane_extent() % 4 == 0 ? 4 : 1;

  const std::int64_t height = down * tiling.height;
  const std::int64_t width = across * tiling.width;
  const auto staged_bytes = [&](std::int64_t padding) {
    return (height < 4 ? height : height + padding) * side_bytes(routine, 0) +
           (tiling.fixed_columns ? 0 : width + padding) * side_bytes(routine, 1);
  };
  const std::int64_t chunk = std::clamp<std::int64_t>(
      floor_power(tuning.tile_bytes / (tiling.nested ? 2 : 1) * shape.threads / staged_bytes(0)), 1,
      std::min<std::int64_t>(shape.threads, ceil_power(pairing.depth)));
  tiling.chunk = static_cast<int>(chunk);
  shape.packs = static_cast<int>(std::clamp<std::int64_t>(
      floor_power(tuning.tile_code / (pairing.cost * tiling.height * tiling.width)), 1, chunk));
  const std::int64_t slots = builder.request.target.multiprocessors * (pairing.rows > 1 ? 512 : 1024) / shape.threads;
  const auto alignment = static_cast<std::int64_t>(16 * (routine.sides[0].size() + routine.sides[1].size() + 2));
  return {height, width, slots / tile_count(pairing, tiling.nested, height, width),
          2 * (chunk * staged_bytes(4) + alignment)};
}

TileGrid tiles_on_cpu(const PlanBuilder& builder, Nest& nest, const Pairing& pairing) {
  const Tuning& tuning = builder.tuning;
  Routine& routine = nest.routine;
  Tiling& tiling = routine.tiling;
  Shape& shape = routine.shape;
  // Six rows of four vectors leave a few of 32 registers for a pair's own work.
  const bool is_light = pairing.cost <= 8 && pairing.total_bytes <= 8 && side_bytes(routine, 1) <= 8;
  tiling.height = static_cast<int>(std::min<std::int64_t>(pairing.rows, is_light ? 6 : 2));
  shape.bundle = pairing.rows == 1 ? 1 : static_cast<int>(tiling.height * tuning.tile_items);
  const std::int64_t width =
      std::min(ceil_power(pairing.columns),
               floor_power(16 * tuning.tile_items / std::max<std::int64_t>(4, pairing.total_bytes)));
  shape.lanes = static_cast<int>(width);
  tiling.width = std::min(shape.lanes, 64);
  const std::int64_t line_bytes = std::max(shape.bundle * side_bytes(routine, 0) / 3,
                                           tiling.fixed_columns ? 0 : tiling.width * side_bytes(routine, 1));
  tiling.chunk =
      static_cast<int>(std::clamp<std::int64_t>(floor_power(tuning.tile_bytes / (line_bytes + 1) + 1), 2, 256));

  // Parts change the bits, so they must not follow the threads. The height of a tile may.
  constexpr std::int64_t enough_tasks = 32;
  const std::int64_t parts = enough_tasks / tile_count(pairing, tiling.nested, shape.bundle, width);
  const std::int64_t others = tile_count(pairing, tiling.nested, pairing.rows, width);
  const std::int64_t down =
      std::max(ceil_div(pairing.rows, shape.bundle),
               std::min(ceil_div(builder.request.target.multiprocessors, others), pairing.rows / 48));
  return {ceil_div(ceil_div(pairing.rows, down), tiling.height) * tiling.height, width, parts, 0};
}

}  // namespace

void schedule_tiles(PlanBuilder& builder, Nest& nest, const Pairing& pairing, std::string_view purpose) {
  const Tuning& tuning = builder.tuning;
  Tiling& tiling = nest.routine.tiling;
  const TileGrid grid = builder.is_gpu() ? tiles_on_gpu(builder, nest, pairing) : tiles_on_cpu(builder, nest, pairing);
  const std::int64_t length = tiling.nested ? pairing.columns : pairing.depth;
  const std::int64_t unit = tiling.nested ? grid.width : tiling.chunk;
  const std::int64_t most_parts = pairing.is_in_order && !tiling.nested ? 1 : grid.parts;
  const std::int64_t wanted = std::max<std::int64_t>(1, std::min(most_parts, length / tuning.tile_part));
  const std::int64_t part_length = ceil_div(ceil_div(length, wanted), unit) * unit;
  const std::int64_t parts = ceil_div(length, part_length);
  const std::int64_t down = ceil_div(pairing.rows, grid.height);
  const std::int64_t across = tiling.nested ? 1 : ceil_div(pairing.columns, grid.width);
  const std::int64_t outputs = nest.outer_count();
  const std::int64_t grain = ceil_div(tuning.task_items, parts);
  tiling.split = parts > 1;
  Launch launch = nest.launch(
      Skeleton::tile,
      {KernelArgument::constant(grain), KernelArgument::constant(parts), KernelArgument::constant(part_length),
       KernelArgument::constant(grid.height), KernelArgument::constant(down), KernelArgument::constant(across),
       add_partials(builder, nest.routine, outputs, parts)},
      pairing.batches * down * across * parts);
  const int threads = launch.routine.shape.threads;
  launch.shared_bytes = grid.shared_bytes;
  const Cost combining = cost_of_combining(launch.routine, outputs, parts);
  builder.add(std::move(launch), purpose);
  if (parts > 1)
    builder.add_finish(ceil_div(outputs, builder.is_gpu() ? threads / 32 : grain), "combine the parts", combining);
}

}  // namespace ricci
