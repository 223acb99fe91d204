#pragma once

#include "kernels/cuda/chain.cuh"
#include "kernels/cuda/look_back.cuh"

// An affine recurrence in one pass over memory. Rows lie end to end, and the start of each drops the state.
// A warp reads its part of a tile, coalesced, into shared memory. Each thread summarises a stretch of it, learns the
// value that enters the stretch, and replays the user's own step; the warp then writes its part out.

namespace ricci::kernel::scan {

struct Header {
  u32 tickets;
  u32 unsafe;
};

struct Schedule {
  void* statuses;  ///< the first holds the header
  i64 packs;
  i64 rows;
};

template <class Body>
class Tile {
 public:
  using Index = typename Body::Index;
  using Point = typename Body::Point;
  using Value = typename Body::Value;
  using Run = AffineRun<Value>;
  using Wide = typename Run::Wide;
  static constexpr int time = Body::rank - 1;
  static constexpr int lanes = Body::lanes;
  static constexpr int packs = Body::packs;
  static constexpr int warps = Body::threads / warp_size;

  union Slot {
    typename Body::template Inputs<lanes> inputs;
    Pack<Value, lanes> values;
  };

  struct Shared {
    Slot slots[Body::threads * packs];
    Run warp_runs[warps];
    Wide warp_entering[warps];
    typename TileStatus<Run>::Payload window[look_back_window];
    int number;
  };

  /// Every thread of the block must call this.
  RICCI_FN static void run(const Body& body) {
    Shared& shared = *shared_memory<Shared>(1);
    auto* const header = static_cast<Header*>(body.schedule.statuses);
    // Blocks may start in any order. With numbers from a counter, every tile that is waited for has started.
    if (thread_number() == 0) shared.number = int(atomic_add(&header->tickets, 1U));
    sync_block();  // the number, before all read it
    Tile tile(body, shared);
    tile.read_inputs();
    sync_warp();  // the warp's inputs, before each thread reads its stretch
    const Run own = tile.summarise();
    const Wide entering = tile.find_entering(own);
    const Value last = tile.replay(convert<Value>(entering));
    sync_warp();  // each thread's values, before the warp writes them out
    tile.write_values();
    if (Body::guarded && (tile.unsafe_ || own.is_lossy(entering) || own.is_unlike(entering, last)))
      store_relaxed(&header->unsafe, 1U);
  }

 private:
  RICCI_FN Tile(const Body& body, Shared& shared)
      : body_(body),
        shared_(shared),
        slots_(shared.slots + warp_number() * warp_size * packs),
        first_((Index(shared.number) * warps + warp_number()) * (warp_size * packs)),
        end_(Index(body.schedule.packs)) {}

  /// Whether all of the warp's packs exist, and are whole.
  RICCI_FN bool is_full() const {
    const Index end = first_ + warp_size * packs;
    return Index(body_.extent[time]) % lanes == 0 ? end <= end_ : time == 0 && end < end_;
  }

  /// Calls `visit(slot, at, length)` for the packs that this thread moves, which lie beside its neighbours'.
  template <class Visit>
  RICCI_FN void for_each_coalesced(Visit visit) const {
    Point at{};
    if (is_full()) {
      RICCI_UNROLL
      for (int k = 0; k < packs; ++k) {
        locate_pack<0, Body::rank>(body_, first_ + k * warp_size + lane_number(), at);
        visit(slots_[k * warp_size + lane_number()], at, lanes);
      }
      return;
    }
    for (int slot = lane_number(); slot < warp_size * packs && first_ + slot < end_; slot += warp_size) {
      locate_pack<0, Body::rank>(body_, first_ + slot, at);
      visit(slots_[slot], at, pack_length<Body::rank>(body_, at));
    }
  }

  RICCI_FN void read_inputs() {
    for_each_coalesced(
        [&](Slot& slot, const Point& at, int length) { slot.inputs = body_.template fetch<lanes>(at, length); });
  }

  RICCI_FN void write_values() const {
    for_each_coalesced([&](const Slot& slot, const Point& at, int length) {
      body_.store(at, Pack<Value, lanes>(slot.values), length);
    });
  }

  /// Calls `visit(slot, at, length)` for this thread's stretch, in order.
  template <class Visit>
  RICCI_FN void for_each_own(Visit visit) const {
    const Index first = first_ + lane_number() * packs;
    const int count = int(lesser(Index{packs}, end_ - first));
    Point at{};
    locate_pack<0, Body::rank>(body_, first, at);
    for (int k = 0; k < count; ++k) {
      visit(slots_[lane_number() * packs + k], at, pack_length<Body::rank>(body_, at));
      at[time] += lanes;
      if (time > 0 && at[time] >= Index(body_.extent[time])) locate_pack<0, Body::rank>(body_, first + k + 1, at);
    }
  }

  /// An affine run's shift is what its own steps make of a state of zero.
  RICCI_FN Run summarise() {
    Run own{convert<Wide>(1), {}, true};
    Value shift{};
    int steps = 0;
    for_each_own([&](const Slot& slot, const Point& start, int length) {
      const auto in = slot.inputs;
      steps += length;
      RICCI_UNROLL
      for (int lane = 0; lane < lanes; ++lane) {
        const Point at = moved<time>(start, lane);
        if (lane == 0 && at[time] == 0) {
          shift = body_.first(at);
          own.live = false;
        } else if (lane < length) {
          shift = body_.step(at, in, lane, shift);
          if constexpr (!Body::constant_scale) {
            const Wide factor = convert<Wide>(body_.scale(at, in, lane));
            own.scale = op::multiply(own.scale, factor);
            own.live = body_.live(at, in, lane) && own.live;
            unsafe_ |= Run::is_growing(factor);
          }
        }
      }
    });
    if constexpr (Body::constant_scale) {
      const Wide factor = convert<Wide>(body_.scale(Point{}, typename Body::template Inputs<1>{}, 0));
      own.scale = Run::power(factor, steps);
      unsafe_ = Run::is_growing(factor);
    }
    own.shift = convert<Wide>(shift);
    return own;
  }

  RICCI_FN Wide apply(const Run& run, Wide state) {
    unsafe_ |= Body::guarded && run.is_lossy(state);
    return run.apply(state);
  }

  RICCI_FN Run join(const Run& earlier, const Run& later) {
    unsafe_ |= Body::guarded && later.is_lossy(earlier.shift);
    return earlier.then(later);
  }

  /// Each lane's run, joined to those of the `width - 1` lanes before it. Every thread of the warp must call this.
  RICCI_FN Run scan_lanes(Run run, int width) {
    RICCI_UNROLL
    for (int distance = 1; distance < width; distance *= 2) {
      const Run earlier = shuffle(run, lane_number() - distance);
      if (lane_number() >= distance) run = join(earlier, run);
    }
    return run;
  }

  /// The value that enters this thread's stretch. Every thread of the block must call this.
  RICCI_FN Wide find_entering(const Run& own) {
    const Run through = scan_lanes(own, warp_size);
    const Run before = shuffle(through, lane_number() - 1);
    if (lane_number() == warp_size - 1) shared_.warp_runs[warp_number()] = through;
    sync_block();  // every warp's run, before the first warp joins them
    if (warp_number() == 0) enter_warps();
    sync_block();  // the values that enter the warps, before each reads its own
    const Wide entering = shared_.warp_entering[warp_number()];
    return lane_number() == 0 ? entering : apply(before, entering);
  }

  RICCI_FN void enter_warps() {
    const Run through = scan_lanes(shared_.warp_runs[lesser(lane_number(), warps - 1)], warps);
    const Run whole = shuffle(through, warps - 1);
    auto* const statuses = static_cast<TileStatus<Run>*>(body_.schedule.statuses) + 1;
    const int number = shared_.number;
    if (lane_number() == 0) statuses[number].publish(whole);
    const bool starts_row = first_ % packs_per_row<Body::rank>(body_) == 0;
    const Wide entering = starts_row ? Wide{} : look_back(statuses, number, shared_.window);
    if (lane_number() == 0 && whole.live) statuses[number].publish({whole.scale, apply(whole, entering), false});
    if (lane_number() == 0) shared_.warp_entering[0] = entering;
    if (lane_number() + 1 < warps) shared_.warp_entering[lane_number() + 1] = apply(through, entering);
  }

  RICCI_FN Value replay(Value state) const {
    for_each_own([&](Slot& slot, const Point& start, int length) {
      const auto in = slot.inputs;
      Pack<Value, lanes> values;
      values[0] = state = advance(body_, start, in, 0, state);
      RICCI_UNROLL
      for (int lane = 1; lane < lanes; ++lane) {
        if (lane < length) state = body_.step(moved<time>(start, lane), in, lane, state);
        values[lane] = state;
      }
      slot.values = values;
    });
    return state;
  }

  const Body& body_;
  Shared& shared_;
  Slot* slots_;  ///< the warp's
  Index first_;  ///< the warp's first pack
  Index end_;
  bool unsafe_ = false;
};

template <class Body>
RICCI_FN void run(const Body& body) {
  Tile<Body>::run(body);
}

template <class Body>
RICCI_FN void finish(const Body& body) {
  if (static_cast<const Header*>(body.schedule.statuses)->unsafe != 0) chain::run(body);
}

}  // namespace ricci::kernel::scan
