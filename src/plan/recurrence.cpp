#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {
namespace {

/// As in kernels/cpu/scan.hpp: a tile is a whole number of squares, after a row's first few steps.
constexpr std::int64_t cpu_square = 256;
constexpr std::int64_t cpu_head = 16;

class RecurrencePlanner {
 public:
  RecurrencePlanner(Draft& draft, const Statement& statement, const Recurrence& recurrence)
      : draft_(draft),
        statement_(statement),
        recurrence_(recurrence),
        target_(draft.buffers[statement.array]),
        affine_(std::get_if<AffineStep>(&recurrence.algebra)),
        rounds_(is_inexact(draft.program[statement.value].type)) {}

  void run() {
    hoist_reductions(draft_, statement_);
    Nest chain(draft_.request, draft_.plan);
    lower(chain, false);
    const Tuning& tuning = draft_.tuning;
    const bool side_by_side = !chain.lanes_are_inner() && chain.outer_count() >= tuning.chain_rows;
    if (!affine_ || (rounds_ && !draft_.request.options.regroup) || side_by_side ||
        chain.inner_count() < std::max<std::int64_t>(2, tuning.scan_steps)) {
      if (draft_.is_gpu()) read_ahead(chain);
      return draft_.add(launch_in_order(draft_, chain, Skeleton::chain), "");
    }

    const bool guarded = rounds_ && !affine_->only_adds;
    // Should the scan have to be run again in order, the old values must still be there.
    if (guarded && recurrence_.reads_old_value)
      draft_.buffers[statement_.array] =
          draft_.snapshot(target_, draft_.plan.buffers[target_].type, "keep the old values");
    Nest scan(draft_.request, draft_.plan);
    lower(scan, true);
    draft_.buffers[statement_.array] = target_;
    scan.put_lanes_on_inner();
    scan.fetch_only_moving_sweeps();
    scan.routine.shape.guarded = guarded;
    scan.routine.shape.constant_scale =
        draft_.program[affine_->scale].uniform() && draft_.program.exprs.is_true(affine_->live);
    const std::int64_t finishers = draft_.is_gpu() ? scan_on_gpu(scan) : scan_on_cpu(scan);
    if (guarded) draft_.add_finish(finishers, "run again in order, if a factor makes the scan unsafe");
  }

 private:
  void lower(Nest& nest, bool with_algebra) {
    Lowering lowering(draft_, nest);
    for (const Loop& loop : statement_.loops) {
      const bool is_time = loop.index == recurrence_.time.index;
      lowering.add_axis({loop.index, is_time && loop.backward}, is_time);
    }
    nest.set_target(lowering.place_of(target_, lowering.offset_of(target_, statement_.subscripts).value()).value());
    lowering.add_function(Role::step, recurrence_.step, recurrence_.states);
    if (with_algebra) {
      lowering.add_function(Role::scale, affine_->scale);
      lowering.add_function(Role::live, affine_->live);
    }
    lowering.add_function(Role::first, statement_.value);
    nest.arrange(true);
  }

  static void read_ahead(Nest& nest) {
    constexpr std::int64_t packs = 8;
    if (nest.lanes_are_inner()) return nest.vectorize(packs / 2);
    nest.routine.shape.packs =
        static_cast<int>(std::clamp<std::int64_t>(256 / nest.pack_bytes() / nest.weight(), 1, 2 * packs));
  }

  /// Zeroed words: first a ticket and the flag for an unsafe scan, then some for each tile.
  Word add_status(std::int64_t tiles, std::int64_t words_per_tile) {
    const BufferId status = draft_.add_scratch(DType::uint64, {tiles + 1, words_per_tile});
    draft_.plan.steps.emplace_back(Clear{status});
    return Word::address(status);
  }

  std::int64_t scan_on_gpu(Nest& nest) {
    // For the warps' summaries, the look-back's window and the tile's number.
    constexpr std::int64_t bookkeeping_bytes = 6 << 10;
    const Tuning& tuning = draft_.tuning;
    Shape& shape = nest.routine.shape;
    nest.vectorize(1);
    const std::int64_t room = draft_.request.target.shared_bytes - bookkeeping_bytes;
    if (tuning.scan_threads * nest.pack_bytes() > room) shape.lanes = 1;
    shape.threads = static_cast<int>(tuning.scan_threads * nest.pack_bytes() > room ? 32 : tuning.scan_threads);
    // An odd count keeps the threads of a warp on different banks of shared memory.
    const std::int64_t fitting = std::min(tuning.scan_bytes, room / shape.threads) / nest.pack_bytes();
    shape.packs = static_cast<int>((std::clamp<std::int64_t>(fitting, 1, nest.weight() > 16 ? 3 : 31) - 1) | 1);

    const std::int64_t rows = nest.outer_count();
    const std::int64_t packs = nest.pack_count(rows * nest.inner_count());
    const std::int64_t tiles = ceil_div(packs, std::int64_t{shape.threads} * shape.packs);
    const std::int64_t shared_bytes = bookkeeping_bytes + nest.pack_bytes() * shape.threads * shape.packs;
    const std::int64_t finishers = ceil_div(rows, shape.threads);
    const Word status = add_status(tiles, kind_of(nest.routine.value_type) == Kind::complex ? 8 : 4);
    Launch launch = nest.launch(Skeleton::scan, {status, Word::constant(packs), Word::constant(rows)}, tiles);
    launch.shared_bytes = shared_bytes;
    draft_.add(std::move(launch), "");
    return finishers;
  }

  std::int64_t scan_on_cpu(Nest& nest) {
    const std::int64_t squares = std::max<std::int64_t>(1, draft_.tuning.scan_bytes / nest.pack_bytes() / cpu_square);
    nest.routine.shape.packs = static_cast<int>(squares);
    const std::int64_t rows = nest.outer_count();
    const std::int64_t tiles_per_row =
        std::max<std::int64_t>(1, ceil_div(nest.inner_count() - cpu_head, squares * cpu_square));
    const std::int64_t rows_per_task = std::max<std::int64_t>(1, draft_.tuning.task_items / nest.inner_count());
    // Where whole rows make enough tasks, no thread waits for another.
    constexpr std::int64_t enough_rows = 64;
    const std::int64_t grain = rows >= enough_rows || rows_per_task > 1 ? rows_per_task * tiles_per_row : 1;
    const Word status = add_status(grain == 1 ? rows * tiles_per_row : 0, 8);
    draft_.add(
        nest.launch(Skeleton::scan,
                    {status, Word::constant(tiles_per_row), Word::constant(grain), Word::constant(rows_per_task)},
                    ceil_div(rows * tiles_per_row, grain)),
        "");
    return ceil_div(rows, rows_per_task);
  }

  Draft& draft_;
  const Statement& statement_;
  const Recurrence& recurrence_;
  BufferId target_;
  const AffineStep* affine_;
  bool rounds_;
};

}  // namespace

bool plan_recurrence(Draft& draft, const Statement& statement, const Recurrence& recurrence) {
  if (!has_plain_target(draft, statement)) return false;
  RecurrencePlanner(draft, statement, recurrence).run();
  return true;
}

}  // namespace ricci
