// How a recurrence's rows and steps are dealt out to threads.

#include <bit>

#include "lower/step_lowering.hpp"
#include "schedule/recurrence/step_schedule.hpp"

namespace ricci {
namespace {

std::int64_t bits_for(std::int64_t count) { return std::bit_width(static_cast<std::uint64_t>(count - 1)); }

std::vector<KernelArgument> constants(std::initializer_list<std::int64_t> values) {
  std::vector<KernelArgument> words;
  for (const std::int64_t value : values) words.push_back(KernelArgument::constant(value));
  return words;
}

int element_bytes(const Routine& routine, const AffineAccess& access) {
  return bytes_of(routine.parameters[access.pointer].type);
}

/// Of the inputs and the outputs of one step.
std::int64_t step_bytes(const Routine& routine) {
  std::int64_t bytes = 0;
  for (const AffineAccess& access : routine.accesses)
    bytes += access.fetched || access.output ? element_bytes(routine, access) : 0;
  return std::max<std::int64_t>(bytes, 1);
}

/// Lays out a GPU's slots. An output takes the place of an input of its size, if there is one.
void stage(Nest& nest, int lanes) {
  Routine& routine = nest.routine;
  (nest.lanes_are_inner() ? routine.shape.lanes : routine.shape.bundle) = lanes;
  routine.shape.packs = nest.weight() > 8 ? 1 : routine.shape.lanes == 1 ? 4 : 2;
  std::multimap<int, int> free_planes;
  int& total = routine.carrying.slot_bytes = 0;
  for (const bool outputs : {false, true}) {
    for (AffineAccess& access : routine.accesses) {
      if (outputs ? !access.output || !nest.lanes_are_inner() : !access.fetched) continue;
      const int bytes = routine.shape.lanes * element_bytes(routine, access);
      const auto free = outputs ? free_planes.find(bytes) : free_planes.end();
      access.plane =
          free != free_planes.end() ? free_planes.extract(free).mapped() : std::exchange(total, total + bytes);
      if (!outputs) free_planes.emplace(bytes, access.plane);
    }
  }
  total = std::max(total, 1);
}

/// The `Tiling` of a GPU's chain, and its shared memory.
std::pair<std::vector<KernelArgument>, std::int64_t> tile_serial_rows(const PlanBuilder& builder, const Nest& nest,
                                                                      std::int64_t head) {
  const Target& target = builder.request.target;
  const std::int64_t threads = nest.routine.shape.threads;
  const std::int64_t slot_bytes = std::max(nest.routine.carrying.slot_bytes, 1);
  const std::int64_t rows = nest.outer_count();
  const std::int64_t row_packs = ceil_div(nest.inner_count(), nest.routine.shape.lanes);
  // Few rows need longer stretches to keep as many bytes in flight.
  const std::int64_t most = target.shared_bytes / threads / 2 - slot_bytes;
  const std::int64_t fair = target.shared_bytes / 2 / ceil_div(rows, target.multiprocessors);
  const std::int64_t bytes =
      std::min(most, std::clamp(fair, builder.tuning.serial_bytes, 8 * builder.tuning.serial_bytes));
  const std::int64_t length = floor_power(std::max<std::int64_t>(1, bytes / slot_bytes));
  const std::int64_t packs = row_packs <= 2 * length ? row_packs : length;
  return {constants({rows, bits_for(threads), 0, packs, head}),
          (packs < row_packs ? 2 : 1) * threads * (packs | 1) * slot_bytes};
}

class GpuScan {
 public:
  GpuScan(PlanBuilder& builder, Nest& nest, std::int64_t head)
      : builder_(builder), nest_(nest), carrying_(nest.routine.carrying), head_(head), rows_(nest.outer_count()) {
    stage(nest, nest.aligned_lanes(true));
    const std::int64_t lanes = nest.routine.shape.lanes;
    row_packs_ = ceil_div(nest.inner_count(), lanes);
    // The first stretch of a row holds all of its head.
    least_packs_ = ceil_div(std::max<std::int64_t>(head, 1), lanes) | 1;
    const Tuning& tuning = builder.tuning;
    // A stretch has a cost of its own, which several inputs would leave too few steps to pay for.
    const std::int64_t bytes = carrying_.slot_bytes > 4 * lanes ? tuning.scan_bytes * 8 / 5 : tuning.scan_bytes;
    most_packs_ = bytes / carrying_.slot_bytes;
    if (carrying_.run_bytes > tuning.staged_run_bytes) {
      nest.routine.carrying.slot_bytes = 0;
      const std::int64_t threads = builder.request.target.multiprocessors * tuning.scan_threads;
      most_packs_ = std::clamp<std::int64_t>(ceil_div(rows_ * row_packs_, threads), 4 * most_packs_, 1 << 20);
    }
    most_packs_ = std::max(least_packs_, (most_packs_ - 1) | 1);
    threads_ = tuning.scan_threads;
    while (threads_ > 128 && nest.lanes_are_inner() && threads_ / 2 * most_packs_ >= row_packs_) threads_ /= 2;
    while (!tile() && threads_ > 32) threads_ /= 2;
  }

  void launch(std::string_view purpose) {
    RICCI_ASSERT(tile());
    narrow_to_addresses();
    nest_.routine.shape.threads = static_cast<int>(threads_);
    const bool guarded = carrying_.guarded;
    const auto [serial_tiling, serial_bytes] = tile_serial_rows(builder_, nest_, head_);
    std::vector<KernelArgument> schedule = constants({rows_, bits_for(threads_ / stretches_), bits_for(stretches_),
                                                      packs_, head_, 0, groups(), tiles_, window(), ahead()});
    if (guarded || tiles_ > 1) {
      constexpr std::int64_t header_bytes = 16;
      const BufferId header =
          builder_.add_scratch(DType::uint8, {header_bytes + rows_ * (tiles_ - 1) * carrying_.status_bytes});
      builder_.clear(header);
      schedule[serial_tiling.size()] = KernelArgument::address(header);
    }
    const std::int64_t bytes = shared_bytes();
    Launch launch = nest_.launch(Skeleton::scan, std::move(schedule), groups() * tiles_);
    launch.shared_bytes = bytes;
    builder_.add(std::move(launch), purpose);
    if (!guarded) return;
    Launch& finish = builder_.add_finish(ceil_div(rows_, threads_), "run again in order, if the replay does not agree");
    std::copy(serial_tiling.begin(), serial_tiling.end(), finish.arguments.begin());
    finish.shared_bytes = serial_bytes;
  }

 private:
  /// Where stretches end decides a result's bits, so addresses change only the width of the accesses.
  void narrow_to_addresses() {
    const Shape& shape = nest_.routine.shape;
    const std::int64_t steps = packs_ * shape.lanes;
    const bool staged = carrying_.slot_bytes > 0;
    stage(nest_, std::min(nest_.aligned_lanes(true), nest_.aligned_lanes(false)));
    if (!staged) nest_.routine.carrying.slot_bytes = 0;
    packs_ = steps / shape.lanes;
  }

  /// Returns whether the tile fits in shared memory however it is narrowed, and a chain's for as many threads.
  bool tile() {
    if (nest_.lanes_are_inner()) {
      stretches_ = std::min(threads_, std::int64_t{1} << bits_for(ceil_div(row_packs_, most_packs_)));
    } else {
      // A row's tiles follow each other at the pace of the look back, so few rows need a wide window.
      stretches_ = threads_ / std::min(builder_.tuning.scan_rows, std::int64_t{1} << bits_for(rows_));
      while (threads_ / stretches_ > 8 && groups() * stretches_ < 2 * builder_.tuning.scan_window) stretches_ *= 2;
    }
    tiles_ = ceil_div(row_packs_, stretches_ * most_packs_);
    packs_ = std::max(least_packs_, ceil_div(row_packs_, stretches_ * tiles_) | 1);
    tiles_ = ceil_div(row_packs_, stretches_ * packs_);
    const std::int64_t room = builder_.request.target.shared_bytes;
    return shared_bytes() + threads_ * carrying_.slot_bytes <= room && 6 * threads_ * carrying_.slot_bytes <= room;
  }

  [[nodiscard]] std::int64_t groups() const { return ceil_div(rows_, threads_ / stretches_); }

  /// It also has room for a run from each warp.
  [[nodiscard]] std::int64_t window() const {
    const std::int64_t warps = nest_.lanes_are_inner() ? ceil_div(stretches_, 32) : threads_ / 32;
    return std::max(warps, std::min({stretches_, builder_.tuning.scan_window, tiles_ > 1 ? stretches_ : 0}));
  }

  [[nodiscard]] std::int64_t ahead() const {
    const std::int64_t bytes = threads_ * packs_ * carrying_.slot_bytes;
    return bytes == 0 || tiles_ == 1 || !nest_.lanes_are_inner() ? 0 : builder_.tuning.scan_ahead_bytes / bytes;
  }

  [[nodiscard]] std::int64_t shared_bytes() const {
    const std::int64_t rows = threads_ / stretches_;
    return threads_ * (packs_ | 1) * carrying_.slot_bytes + rows * (window() + 1) * carrying_.run_bytes +
           4 * (rows + 1);
  }

  PlanBuilder& builder_;
  Nest& nest_;
  const ScanConfig& carrying_;
  std::int64_t head_;
  std::int64_t rows_;
  std::int64_t row_packs_ = 0;
  std::int64_t least_packs_ = 0;
  std::int64_t most_packs_ = 0;
  std::int64_t threads_ = 0;
  std::int64_t stretches_ = 0;  ///< of a row in a tile
  std::int64_t packs_ = 0;      ///< in a stretch
  std::int64_t tiles_ = 0;      ///< in a row
};

/// As in kernels/cpu: the widest vector, and the steps that start a row before its first tile.
constexpr std::int64_t cpu_square = 16;
constexpr std::int64_t cpu_lead = 16;

void scan_on_cpu(PlanBuilder& builder, Nest& nest, std::int64_t head, std::string_view purpose) {
  nest.put_lanes_on_inner();
  const ScanConfig carrying = nest.routine.carrying;
  const std::int64_t rows = nest.outer_count();
  // With an odd number of cache lines in each, the lanes' stretches do not compete for the same sets of the cache.
  constexpr std::int64_t area = cpu_square * cpu_square;
  const std::int64_t tile_steps = ((builder.tuning.scan_bytes / step_bytes(nest.routine) / area) | 1) * area;
  const std::int64_t tiles = ceil_div(nest.inner_count() - cpu_lead - 1, tile_steps);
  const std::int64_t rows_per_task = std::max<std::int64_t>(1, builder.tuning.task_items / nest.inner_count());
  // Where whole rows make enough tasks, no thread waits for another.
  const bool whole_rows = rows >= 4 * builder.request.target.multiprocessors || tiles == 1;
  const std::int64_t grain = whole_rows ? rows_per_task * tiles : 1;
  constexpr std::int64_t line_bytes = 64;
  const BufferId status =
      builder.add_scratch(DType::uint8, {line_bytes + (grain == 1 ? rows * tiles * carrying.status_bytes : 0)});
  builder.clear(status);
  std::vector<KernelArgument> schedule = constants({head, grain, 0, 0, tile_steps, tiles});
  schedule[2] = schedule[3] = KernelArgument::address(status);
  schedule[3].value = line_bytes;
  builder.add(nest.launch(Skeleton::scan, std::move(schedule), ceil_div(rows * tiles, grain)), purpose);
  if (carrying.guarded) {
    builder.add_finish(ceil_div(rows, rows_per_task), "run again in order, if the replay does not agree").arguments[1] =
        KernelArgument::constant(rows_per_task);
  }
}

void serial_rows_on_cpu(PlanBuilder& builder, Nest& nest, std::int64_t head, std::string_view purpose) {
  Shape& shape = nest.routine.shape;
  const std::int64_t rows = nest.outer_count();
  std::int64_t grain = std::max<std::int64_t>(1, builder.tuning.task_items / nest.weight() / nest.inner_count());
  if (!nest.lanes_are_inner()) {
    std::int64_t state_bytes = 1;
    for (const DType type : nest.routine.carrying.state) state_bytes += bytes_of(type);
    shape.packs = state_bytes <= 64 ? 1024 : 64;
    // Wide strips suit the prefetcher, so they are only as narrow as the threads need.
    grain =
        std::max(grain, std::min<std::int64_t>(shape.packs, ceil_div(rows, builder.request.target.multiprocessors)));
    grain = ceil_div(grain, cpu_square) * cpu_square;
  } else if (rows >= builder.tuning.across_rows / 2 && nest.inner_count() >= cpu_square / 2 && !nest.has_loops()) {
    shape.lanes = cpu_square;
    grain = ceil_div(grain, cpu_square) * cpu_square;
  }
  builder.add(nest.launch(Skeleton::serial_rows, constants({head, grain}), ceil_div(rows, grain)), purpose);
}

}  // namespace

bool scan_pays(const PlanBuilder& builder, const Nest& nest, std::int64_t run_bytes) {
  const Tuning& tuning = builder.tuning;
  if (nest.inner_count() < tuning.scan_steps || nest.outer_count() >= tuning.serial_rows) return false;
  if (!builder.is_gpu()) return nest.lanes_are_inner() && nest.inner_count() > cpu_lead + 1;
  // A warp must have room for the stretches that hold a row's head, and for its summaries.
  return 32 * (step_bytes(nest.routine) * 2 * Recurrence::most_lag + 2 * run_bytes + tuning.scan_bytes) <
         builder.request.target.shared_bytes;
}

void schedule_serial_rows(PlanBuilder& builder, Nest& nest, std::int64_t head, std::string_view purpose) {
  if (!builder.is_gpu()) return serial_rows_on_cpu(builder, nest, head, purpose);
  stage(nest, nest.aligned_lanes(false));
  const Target& target = builder.request.target;
  const std::int64_t rows = nest.outer_count();
  // Small blocks spread few rows over every multiprocessor.
  const bool plenty = rows >= 2048 * target.multiprocessors && nest.routine.carrying.slot_bytes <= 64;
  const int threads = nest.routine.shape.threads = plenty ? 64 : 32;
  const auto [tiling, bytes] = tile_serial_rows(builder, nest, head);
  Launch launch = nest.launch(Skeleton::serial_rows, tiling, ceil_div(rows, threads));
  launch.shared_bytes = bytes;
  builder.add(std::move(launch), purpose);
}

void schedule_scan(PlanBuilder& builder, Nest& nest, std::int64_t head, std::string_view purpose) {
  builder.is_gpu() ? GpuScan(builder, nest, head).launch(purpose) : scan_on_cpu(builder, nest, head, purpose);
}

}  // namespace ricci
