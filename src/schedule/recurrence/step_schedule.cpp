// How a recurrence's rows and steps are dealt out to threads.

#include <bit>

#include "schedule/recurrence/step_schedule.hpp"

namespace ricci {
namespace {

constexpr std::string_view running_again = "run the tiles whose replay does not agree again, in order";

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
void stage(std::int64_t light_weight, Nest& nest, ScanConfig& config, int lanes) {
  Routine& routine = nest.routine;
  (nest.lanes_are_inner() ? routine.traversal.lanes : config.sharing_rows) = lanes;
  routine.traversal.packs = nest.weight() > light_weight ? 1 : routine.traversal.lanes == 1 ? 4 : 2;
  std::multimap<int, int> free_planes;
  int& total = config.slot_bytes = 0;
  for (const bool outputs : {false, true}) {
    for (AffineAccess& access : routine.accesses) {
      if (outputs ? !access.output || access.summed || !nest.lanes_are_inner() : !access.fetched) continue;
      const int sharers = 1 << std::popcount(static_cast<unsigned>(access.same_lanes));
      const auto bytes = static_cast<int>(ceil_div(routine.traversal.lanes * element_bytes(routine, access), sharers));
      const auto free = outputs ? free_planes.find(bytes) : free_planes.end();
      access.plane =
          free != free_planes.end() ? free_planes.extract(free).mapped() : std::exchange(total, total + bytes);
      if (!outputs) free_planes.emplace(bytes, access.plane);
    }
  }
  total = std::max(total, 1);
}

/// With the shared memory that it needs.
std::pair<kernel::Tiling, std::int64_t> tile_serial_rows(const PlanBuilder& builder, const Nest& nest,
                                                         const ScanConfig& config, std::int64_t head) {
  const Target& target = builder.request.target;
  const std::int64_t threads = nest.routine.traversal.threads;
  const std::int64_t slot_bytes = std::max(config.slot_bytes, 1);
  const std::int64_t rows = round_up(nest.outer_count(), config.row_lanes > 1 ? threads : 1);
  const std::int64_t row_packs = ceil_div(nest.inner_count(), nest.routine.traversal.lanes);
  // Few rows need longer stretches to keep as many bytes in flight.
  const std::int64_t most = target.shared_bytes / threads / 2 - slot_bytes;
  // A stretch has a spare slot, and the driver keeps 1 KiB for each block.
  const std::int64_t fair =
      target.shared_bytes / 2 / round_up(ceil_div(rows, target.multiprocessors), threads) - slot_bytes - 512 / threads;
  const std::int64_t bytes =
      std::min(most, std::clamp(fair, builder.tuning.serial_bytes, 8 * builder.tuning.serial_bytes));
  const std::int64_t length = floor_power(std::max<std::int64_t>(1, bytes / slot_bytes));
  const std::int64_t packs = row_packs <= 2 * length ? row_packs : length;
  return {{.rows = rows, .row_bits = bits_for(threads), .stretch_bits = 0, .packs = packs, .head = head},
          (packs < row_packs ? 2 : 1) * threads * (packs | 1) * slot_bytes};
}

class GpuScan {
 public:
  GpuScan(PlanBuilder& builder, Nest& nest, ScanConfig config, std::int64_t head)
      : builder_(builder), nest_(nest), config_(std::move(config)), head_(head), rows_(nest.outer_count()) {
    stage(builder.tuning.light_weight, nest, config_, nest.aligned_lanes(true));
    const std::int64_t lanes = nest.routine.traversal.lanes;
    row_packs_ = ceil_div(nest.inner_count(), lanes);
    // The first stretch of a row holds all of its head.
    least_packs_ = ceil_div(std::max<std::int64_t>(head, 1), lanes) | 1;
    const Tuning& tuning = builder.tuning;
    // A stretch has a cost of its own, which several inputs would leave too few steps to pay for.
    // But a heavy step pays for that, and needs more warps to hide its latency: learning/rg-lru-train, H200.
    const bool is_heavy = nest.weight() >= 2 * tuning.light_weight;
    const std::int64_t bytes =
        config_.slot_bytes > 4 * lanes ? tuning.scan_bytes * (is_heavy ? 4 : 8) / 5 : tuning.scan_bytes;
    // A row's tiles are applied one after another, which is slow in twice float64's precision.
    const bool is_chain_slow =
        rows_ == 1 && config_.algebra == "linear" && config_.guarded && config_.type == DType::float64;
    most_packs_ = (is_chain_slow ? 2 * bytes : bytes) / config_.slot_bytes;
    if (config_.run_bytes > tuning.staged_run_bytes) {
      config_.slot_bytes = 0;
      const std::int64_t threads = builder.request.target.multiprocessors * tuning.scan_threads;
      most_packs_ =
          std::clamp<std::int64_t>(ceil_div(rows_ * row_packs_, threads), 4 * most_packs_, tuning.unstaged_packs);
    }
    most_packs_ = std::max(least_packs_, (most_packs_ - 1) | 1);
    threads_ = tuning.scan_threads;
    while (threads_ > tuning.short_scan_threads && nest.lanes_are_inner() && threads_ / 2 * most_packs_ >= row_packs_)
      threads_ /= 2;
    while (!tile() && threads_ > hardware::warp_size) threads_ /= 2;
  }

  /// Returns how many parts a row has.
  std::int64_t launch(std::string_view purpose) {
    RICCI_ASSERT(tile());
    narrow_to_addresses();
    nest_.routine.traversal.threads = static_cast<int>(threads_);
    const bool guarded = config_.guarded;
    const std::int64_t count =
        tiles_ * (nest_.lanes_are_inner() ? ceil_div(stretches_, hardware::warp_size) : stretches_);
    kernel::scan::GpuSchedule schedule{.tiling = {.rows = rows_,
                                                  .row_bits = bits_for(threads_ / stretches_),
                                                  .stretch_bits = bits_for(stretches_),
                                                  .packs = packs_,
                                                  .head = head_},
                                       .header = {},
                                       .doubts = {},
                                       .groups = groups(),
                                       .tiles_per_row = tiles_,
                                       .window = window(),
                                       .parts = count,
                                       .ahead = ahead()};
    if (guarded || tiles_ > 1) {
      const std::int64_t doubts =
          std::int64_t{sizeof(kernel::scan::Header)} + rows_ * (tiles_ - 1) * config_.status_bytes;
      const BufferId header = builder_.add_scratch(DType::uint8, {doubts + (guarded ? rows_ * tiles_ : 0)});
      builder_.clear(header);
      schedule.header = KernelArgument::address(header);
      schedule.doubts = KernelArgument::address(header, doubts);
    }
    const std::int64_t bytes = shared_bytes();
    Launch launch = nest_.launch(skeletons::Scan{config_, tiles_ > 1}, schedule, groups() * tiles_);
    launch.shared_bytes = bytes;
    builder_.add(std::move(launch), purpose);
    if (guarded) builder_.add_finish(ceil_div(rows_, threads_), running_again);
    return count;
  }

 private:
  /// Where stretches end decides a result's bits, so addresses change only the width of the accesses.
  void narrow_to_addresses() {
    const Traversal& traversal = nest_.routine.traversal;
    const std::int64_t steps = packs_ * traversal.lanes;
    const bool staged = config_.slot_bytes > 0;
    stage(builder_.tuning.light_weight, nest_, config_,
          std::min(nest_.aligned_lanes(true), nest_.aligned_lanes(false)));
    if (!staged) config_.slot_bytes = 0;
    packs_ = steps / traversal.lanes;
  }

  /// Returns whether the tile fits in shared memory however it is narrowed.
  bool tile() {
    if (nest_.lanes_are_inner()) {
      stretches_ = std::min(threads_, ceil_power(ceil_div(row_packs_, most_packs_)));
    } else {
      // A row's tiles follow each other at the pace of the look back, so few rows need a wide window.
      stretches_ = threads_ / std::min(builder_.tuning.scan_rows, ceil_power(rows_));
      while (threads_ / stretches_ > builder_.tuning.least_scan_rows &&
             groups() * stretches_ < 2 * builder_.tuning.scan_window)
        stretches_ *= 2;
    }
    tiles_ = ceil_div(row_packs_, stretches_ * most_packs_);
    packs_ = std::max(least_packs_, ceil_div(row_packs_, stretches_ * tiles_) | 1);
    tiles_ = ceil_div(row_packs_, stretches_ * packs_);
    return shared_bytes() + threads_ * config_.slot_bytes <= builder_.request.target.shared_bytes;
  }

  [[nodiscard]] std::int64_t groups() const { return ceil_div(rows_, threads_ / stretches_); }

  /// It also has room for a run from each warp.
  [[nodiscard]] std::int64_t window() const {
    const std::int64_t warps =
        nest_.lanes_are_inner() ? ceil_div(stretches_, hardware::warp_size) : threads_ / hardware::warp_size;
    return std::max(warps, std::min({stretches_, builder_.tuning.scan_window, tiles_ > 1 ? stretches_ : 0}));
  }

  [[nodiscard]] std::int64_t ahead() const {
    const std::int64_t bytes = threads_ * packs_ * config_.slot_bytes;
    return bytes == 0 || tiles_ == 1 || !nest_.lanes_are_inner() ? 0 : builder_.tuning.scan_ahead_bytes / bytes;
  }

  [[nodiscard]] std::int64_t shared_bytes() const {
    const std::int64_t rows = threads_ / stretches_;
    return threads_ * (packs_ | 1) * config_.slot_bytes + rows * (window() + 1) * config_.run_bytes + 4 * (rows + 1);
  }

  PlanBuilder& builder_;
  Nest& nest_;
  ScanConfig config_;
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

std::int64_t scan_on_cpu(PlanBuilder& builder, Nest& nest, const ScanConfig& config, std::int64_t head,
                         std::string_view purpose) {
  nest.put_lanes_on_inner();
  const std::int64_t rows = nest.outer_count();
  // With an odd number of cache lines in each, the lanes' stretches do not compete for the same sets of the cache.
  constexpr std::int64_t area = kernel::widest_square * kernel::widest_square;
  const std::int64_t tile_steps = ((builder.tuning.scan_bytes / step_bytes(nest.routine) / area) | 1) * area;
  const std::int64_t tiles = ceil_div(nest.inner_count() - kernel::scan::lead - 1, tile_steps);
  const std::int64_t rows_per_task = std::max<std::int64_t>(1, builder.tuning.task_items / nest.inner_count());
  // Where whole rows make enough tasks, no thread waits for another.
  const bool whole_rows =
      rows >= builder.tuning.tasks_per_thread * builder.request.target.multiprocessors || tiles == 1;
  const std::int64_t grain = whole_rows ? rows_per_task * tiles : 1;
  using hardware::line_bytes;
  const std::int64_t handoffs = grain == 1 || config.guarded ? rows * tiles : 0;
  const BufferId status = builder.add_scratch(DType::uint8, {line_bytes + handoffs * config.status_bytes});
  builder.clear(status);
  kernel::scan::CpuSchedule schedule{.head = head,
                                     .grain = grain,
                                     .unsafe = KernelArgument::address(status),
                                     .handoffs = KernelArgument::address(status, line_bytes),
                                     .tile_steps = tile_steps,
                                     .tiles_per_row = tiles};
  Launch launch = nest.launch(skeletons::Scan{config}, schedule, ceil_div(rows * tiles, grain));
  launch.is_chained = !whole_rows;
  builder.add(std::move(launch), purpose);
  if (!config.guarded) return tiles;
  schedule.grain = rows_per_task;
  builder.add_finish(ceil_div(rows, rows_per_task), running_again).reschedule(schedule);
  return tiles;
}

void serial_rows_on_cpu(PlanBuilder& builder, Nest& nest, const ScanConfig& config, std::int64_t head,
                        std::string_view purpose) {
  const Tuning& tuning = builder.tuning;
  skeletons::SerialRows skeleton{config};
  const std::int64_t rows = nest.outer_count();
  std::int64_t grain = std::max<std::int64_t>(1, builder.tuning.task_items / nest.weight() / nest.inner_count());
  if (!nest.lanes_are_inner()) {
    std::int64_t state_bytes = 1;
    for (const DType type : config.state) state_bytes += bytes_of(type);
    skeleton.strip_rows =
        static_cast<int>(state_bytes <= tuning.small_state_bytes ? tuning.wide_strip : tuning.narrow_strip);
    // Wide strips suit the prefetcher, so they are only as narrow as gives each thread as many.
    const std::int64_t strips = round_up(ceil_div(rows, skeleton.strip_rows), builder.request.target.multiprocessors);
    const bool is_one_stream =
        nest.weight() == 1 && rows <= std::min<std::int64_t>(skeleton.strip_rows, tuning.unshared_rows);
    grain = std::max(grain, is_one_stream ? rows : ceil_div(rows, strips));
    grain = round_up(grain, kernel::widest_square);
  } else if (rows >= builder.tuning.across_rows / 2 && nest.inner_count() >= kernel::widest_square / 2 &&
             !nest.has_loops()) {
    skeleton.lockstep = true;
    grain = round_up(grain, kernel::widest_square);
  }
  builder.add(
      nest.launch(skeleton, kernel::serial_rows::CpuSchedule{.head = head, .grain = grain}, ceil_div(rows, grain)),
      purpose);
}

}  // namespace

void lay_out_slots(Nest& nest, ScanConfig& config, int lanes) { stage(0, nest, config, lanes); }

bool scan_pays(const PlanBuilder& builder, const Nest& nest, std::int64_t run_bytes) {
  const Tuning& tuning = builder.tuning;
  if (nest.inner_count() < tuning.scan_steps || nest.outer_count() >= tuning.serial_rows) return false;
  if (!builder.is_gpu()) return nest.lanes_are_inner() && nest.inner_count() > kernel::scan::lead + 1;
  // A warp must have room for the stretches that hold a row's head, and for its summaries.
  return hardware::warp_size * (step_bytes(nest.routine) * 2 * budget::most_lag + 2 * run_bytes + tuning.scan_bytes) <
         builder.request.target.shared_bytes;
}

void schedule_serial_rows(PlanBuilder& builder, Nest& nest, ScanConfig config, std::int64_t head,
                          std::string_view purpose) {
  if (!builder.is_gpu()) return serial_rows_on_cpu(builder, nest, config, head, purpose);
  if (config.row_lanes > 1) nest.find_same_lanes(config.row_lanes);
  const Target& target = builder.request.target;
  const std::int64_t rows = nest.outer_count();
  const bool is_lone = config.row_lanes == 1 && rows < builder.tuning.serial_rows;
  stage(is_lone ? builder.tuning.lone_weight : builder.tuning.light_weight, nest, config,
        config.row_lanes > 1 ? 1 : nest.aligned_lanes(false));
  // Small blocks spread few rows over every multiprocessor.
  const bool plenty = config.row_lanes == 1 && rows >= hardware::multiprocessor_threads * target.multiprocessors &&
                      config.slot_bytes <= builder.tuning.small_state_bytes;
  const int threads = nest.routine.traversal.threads = hardware::warp_size * (plenty ? 2 : 1);
  const auto [tiling, bytes] = tile_serial_rows(builder, nest, config, head);
  Launch launch = nest.launch(skeletons::SerialRows{std::move(config)}, kernel::serial_rows::GpuSchedule{tiling},
                              ceil_div(rows, threads));
  launch.shared_bytes = bytes;
  builder.add(std::move(launch), purpose);
}

std::int64_t schedule_scan(PlanBuilder& builder, Nest& nest, ScanConfig config, std::int64_t head,
                           std::string_view purpose) {
  return builder.is_gpu() ? GpuScan(builder, nest, std::move(config), head).launch(purpose)
                          : scan_on_cpu(builder, nest, config, head, purpose);
}

}  // namespace ricci
