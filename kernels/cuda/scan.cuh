#pragma once

#include "kernels/common/doubts.hpp"
#include "kernels/cuda/look_back.cuh"
#include "kernels/cuda/stage.cuh"
#include "kernels/cuda/walk.cuh"

// A recurrence with an algebra, in one pass over memory: see algebra.hpp. A block takes one tile.

namespace ricci::kernel::scan {

using Schedule = GpuSchedule;

template <class Body>
class Tile {
 public:
  using Index = typename Body::Index;
  using Algebra = typename Body::Algebra;
  using Run = typename Algebra::Run;
  using Carry = typename Algebra::Carry;
  using Layout = Stage<Body>;
  static_assert(sizeof(Run) <= Body::run_bytes && sizeof(TileStatus<Run>) <= Body::status_bytes);

  RICCI_FN explicit Tile(const Body& body)
      : body_(body),
        schedule_(body.schedule),
        rows_(1 << int(schedule_.tiling.row_bits)),
        stretches_(1 << int(schedule_.tiling.stretch_bits)),
        row_(Layout::row_of(schedule_.tiling, thread_number())),
        stretch_(Layout::stretch_of(schedule_.tiling, thread_number())) {
    const int staged = Layout::block_bytes(schedule_.tiling);
    const int runs = rows_ * int(schedule_.window + 1);
    memory_ = shared_memory<u8>(staged + runs * i64{Body::run_bytes} + (rows_ + 1) * i64{sizeof(int)});
    runs_ = reinterpret_cast<Run*>(memory_ + staged) + row_ * int(schedule_.window + 1);
    numbers_ = reinterpret_cast<int*>(memory_ + staged + runs * Body::run_bytes);
  }

  /// Every thread of the block must call this.
  RICCI_FN void run() {
    const int number = take_number();
    const Layout stage = stage_of(number);
    stage.template read<false>();
    if constexpr (Body::looks_back) {
      if (schedule_.ahead > 0 && number + int(schedule_.ahead) < block_count())
        stage_of(number + int(schedule_.ahead)).prefetch();
    }

    const bool exists = stage.exists();
    const auto start = stage.start();
    const bool starts_row = start[Layout::time] == 0;
    typename Algebra::template Summary<1> summary;
    typename Body::template State<1> state{};
    state.set(0, summary.begin(0));
    if (exists) body_.recall(start, state, 0);
    if (exists && starts_row) body_.enter(start, state, 0);
    await_copy_groups<0>();
    sync_warp();  // the warp's inputs, before each thread reads its own

    // A row's first stretch takes its real steps. Nothing follows its last.
    const auto length = Index(schedule_.tiling.packs * Body::lanes);
    const bool is_followed = exists && start[Layout::time] + length < Index(body_.extent[Layout::time]);
    Run own = Run::constant({});
    if (is_followed) {
      auto trial = state;
      stage.template walk<false>(trial, [&](const auto& at, const auto& in, int lane) {
        summary.add(StepOf<Body, Body::lanes, 1>{body_, at, in, lane, trial, 0});
        return Unsteered{};
      });
      own = starts_row ? Run::constant(Algebra::widen(trial.get(0)))
                       : summary.end(StepOf<Body, 1, 1>{body_, start, {}, 0, state, 0}, trial.get(0), length);
    }

    const auto [before, through] = scan_stretches(own);
    Carry tile_entering{};
    if constexpr (Body::looks_back) tile_entering = enter_tile(number, through);
    const Carry entering = stretch_ == 0 ? tile_entering : before.apply(tile_entering);
    const Carry leaving = through.apply(tile_entering);
    if (!starts_row) state.set(0, Algebra::narrow(entering));
    replay(stage, state, entering, leaving, is_followed && !starts_row);
    sync_warp();  // each thread's outputs, before the warp writes them out
    stage.template write<false>();
    if constexpr (HasTotals<Body>)
      store_totals(number, start, exists ? Body::totals_of(state, 0) : Body::Totals::none());
    if constexpr (Body::guarded) {
      if (is_followed && !starts_row && !summary.agrees(0, own, entering, leaving, state.get(0))) {
        store_relaxed(&schedule_.header->unsafe, 1U);
        store_relaxed(schedule_.doubts + (first_row(number) + row_) * schedule_.tiles_per_row + position(number), true);
      }
    }
  }

 private:
  /// A warp's stretches of one row are a part, if they are its neighbouring threads. All its threads must call this.
  template <class Totals>
  RICCI_FN void store_totals(int number, typename Body::Point at, Totals totals) const {
    const int width = Layout::along ? lesser(stretches_, warp_size) : 1;
    merge_lanes(totals, width);
    at[Layout::time] = (Index(position(number)) * stretches_ + stretch_) / width;
    if (stretch_ % width == 0 && first_row(number) + row_ < schedule_.tiling.rows) body_.store_totals(at, totals);
  }

  /// Steering costs time, so a warp goes without unless one of its stretches needs it. All its threads must call this.
  RICCI_FN void replay(const Layout& stage, typename Body::template State<1>& state, const Carry& entering,
                       const Carry& leaving, bool meets_summary) const {
    if constexpr (Body::steered) {
      const i64 length = schedule_.tiling.packs * Body::lanes;
      if (ballot(meets_summary && Replay<Body, 1>::may_jump(entering, leaving, length)) != 0) {
        Replay<Body, 1> guided;
        guided.begin(0, entering);
        const f32 tolerance = stage.start()[Layout::time] == 0 ? 0 : Replay<Body, 1>::near;
        if (!stage.exists()) return;
        return stage.template walk<true, 1>(state, [&](const auto& at, const auto& in, int lane) {
          return guided.take(StepOf<Body, Body::lanes, 1>{body_, at, in, lane, state, 0}, tolerance);
        });
      }
    }
    if (stage.exists()) stage.template walk<true>(state, [](const auto&... /*step*/) { return Unsteered{}; });
  }

  /// Blocks may start in any order. With numbers from a counter, every tile that is waited for has started.
  RICCI_FN int take_number() const {
    if constexpr (!Body::looks_back) return block_number();
    if (thread_number() == 0) numbers_[rows_] = int(atomic_add(&schedule_.header->tickets, 1U));
    if (stretch_ == 0) numbers_[row_] = int(schedule_.window);
    sync_block();  // the numbers, before all read them
    return numbers_[rows_];
  }

  RICCI_FN Index first_row(int number) const {
    return Index(Body::looks_back ? u32(number) % u32(schedule_.groups) : number) * rows_;
  }
  RICCI_FN int position(int number) const { return Body::looks_back ? int(u32(number) / u32(schedule_.groups)) : 0; }

  RICCI_FN Layout stage_of(int number) const {
    const auto length = Index(schedule_.tiling.packs * Body::lanes) * stretches_;
    return Layout(body_, memory_, first_row(number), position(number) * length);
  }

  struct Runs {
    Run before;  ///< unless this is the tile's first stretch
    Run through;
  };

  /// The tile's earlier stretches in this thread's row, joined. Every thread of the block must call this.
  RICCI_FN Runs scan_stretches(Run through) const {
    const int spacing = Layout::along ? 1 : rows_;
    const int in_warp = Layout::along ? lesser(stretches_, warp_size) : warp_size / rows_;
    const int place = stretch_ & (in_warp - 1);
    RICCI_NO_UNROLL
    for (int distance = 1; distance < in_warp; distance *= 2) {
      const Run earlier = shuffle(through, lane_number() - distance * spacing);
      if (place >= distance) through = earlier.then(through);
    }
    const Run before = shuffle(through, lane_number() - spacing);
    if (in_warp == stretches_) return {before, through};

    const int part = stretch_ >> bits_for(u32(in_warp));
    if (place == in_warp - 1) runs_[part] = through;
    sync_block();  // each warp's run, before later warps join them
    if (part == 0) return {before, through};
    Run earlier = runs_[0];
    RICCI_NO_UNROLL
    for (int k = 1; k < part; ++k) earlier = earlier.then(runs_[k]);
    return {place == 0 ? earlier : earlier.then(before), earlier.then(through)};
  }

  /// The value that enters this tile's row. Every thread of the block must call this.
  RICCI_FN Carry enter_tile(int number, const Run& through) const {
    const i64 row = first_row(number) + row_;
    const bool row_exists = row < schedule_.tiling.rows;
    const bool is_followed = position(number) + 1 < schedule_.tiles_per_row;
    auto* const status = reinterpret_cast<TileStatus<Run>*>(schedule_.header + 1) +
                         row * (schedule_.tiles_per_row - 1) + position(number);
    const bool publishes = row_exists && is_followed && stretch_ == stretches_ - 1;
    if (publishes) status->publish(through);
    if (position(number) == 0) return {};

    sync_block();  // the reads of the warps' runs, before the window replaces them
    const int width = int(schedule_.window);
    // The last stretch is the first member, since it has the tile's summary.
    const Carry entering =
        LookBack<Run>{status, position(number), width, stretches_ - 1 - stretch_, runs_, numbers_ + row_}.entering(
            row_exists);
    if (publishes && !through.is_constant()) status->publish(Run::constant(through.apply(entering)));
    if (stretch_ == stretches_ - 1) runs_[width] = Run::constant(entering);
    sync_block();  // the entering value, before the row's threads read it
    return runs_[width].apply({});
  }

  const Body& body_;
  const Schedule& schedule_;
  int rows_;
  int stretches_;
  int row_;
  int stretch_;
  u8* memory_;
  Run* runs_;     ///< this row's: the warps' runs or the window, then the entering value
  int* numbers_;  ///< for each row, the nearest finished tile; then the tile's number
};

template <class Body>
RICCI_FN void run(const Body& body) {
  Tile<Body>(body).run();
}

/// A thread for each row.
template <class Body>
RICCI_FN void finish(const Body& body) {
  using Index = typename Body::Index;
  const Schedule& schedule = body.schedule;
  const i64 row = i64{block_number()} * Body::threads + thread_number();
  if (schedule.header->unsafe == 0 || row >= schedule.tiling.rows) return;
  const i64 tiles = Body::looks_back ? schedule.tiles_per_row : 1;
  const i64 length = schedule.tiling.packs * Body::lanes << schedule.tiling.stretch_bits;
  const auto* const statuses =
      reinterpret_cast<const TileStatus<typename Body::Algebra::Run>*>(schedule.header + 1) + row * (tiles - 1);
  typename Body::Point at{};
  locate<0, Body::rank - 1>(body, Index(row), at);
  run_doubted_tiles(
      body, at, tiles, schedule.parts / tiles, [&](i64 tile) { return schedule.doubts[row * tiles + tile]; },
      [&](i64 tile) { return statuses[tile - 1].read().apply({}); },
      [&](i64 tile, auto& state) {
        const i64 end = lesser((tile + 1) * length, body.extent[Body::rank - 1]);
        walk_alone(body, at, Index(tile * length), Index(end), Index(schedule.tiling.head), state);
      });
}

}  // namespace ricci::kernel::scan
