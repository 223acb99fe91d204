#pragma once

#include "kernels/common/memory.hpp"
#include "kernels/common/points.hpp"
#include "kernels/cuda/warp.cuh"

// A recurrence's block covers some rows, and a number of stretches of time in each; a thread has one stretch.
// Time is the last dimension. Each warp stages its inputs in shared memory of its own, with a plane for each.
// Where time is contiguous, the warp moves them together so that accesses coalesce, and its outputs go back the same
// way. Where the rows are contiguous, `Body::sharing_rows` neighbouring threads share the moves for their rows.

namespace ricci::kernel {

/// Lanes whose numbers differ only in the bits of `Mask` read the same element, so they share a slot and take turns to
/// fill it.
template <int Mask>
struct SameLanes {
  static constexpr int spacing = Mask == 0 ? 1 : Mask & -Mask;
  static constexpr int count = Mask / spacing + 1;
  RICCI_FN static int first_step() { return (lane_number() & Mask) / spacing; }
  /// The mask has the lowest bits, the highest, or all.
  RICCI_FN static int slot(int step) {
    return step * (warp_size / count) + (lane_number() & ~Mask) / (spacing == 1 ? count : 1);
  }
};

template <class Body>
class Stage {
 public:
  using Index = typename Body::Index;
  using Point = typename Body::Point;
  static constexpr int time = Body::rank - 1;
  static constexpr int lanes = Body::lanes;
  static constexpr bool along = Body::lane_dim == time;
  /// A large algebra needs stretches that are too long to stage, and reads its inputs twice instead.
  static constexpr bool staged = Body::slot_bytes > 0;

  /// Of a thread in its block.
  RICCI_FN static int row_of(const Tiling& tiling, int thread) {
    return along ? thread >> int(tiling.stretch_bits) : thread & ((1 << int(tiling.row_bits)) - 1);
  }
  RICCI_FN static int stretch_of(const Tiling& tiling, int thread) {
    return along ? thread & ((1 << int(tiling.stretch_bits)) - 1) : thread >> int(tiling.row_bits);
  }

  /// An odd pitch keeps the threads of a warp on different banks. A row's stretches must follow without a gap.
  RICCI_FN static int pitch(const Tiling& tiling) { return int(tiling.packs) | (tiling.stretch_bits == 0 ? 1 : 0); }
  RICCI_FN static int block_bytes(const Tiling& tiling) { return Body::threads * pitch(tiling) * Body::slot_bytes; }

  /// For the tile that starts at this row and step.
  RICCI_FN Stage(const Body& body, u8* block_memory, Index row, Index step)
      : Stage(body, block_memory, row, step,
              Body::row_lanes > 1 ? count_points<0, time>(body) : Index(body.schedule.tiling.rows)) {}

  /// It has no row from `end_row` on.
  RICCI_FN Stage(const Body& body, u8* block_memory, Index row, Index step, Index end_row)
      : body_(body),
        tiling_(body.schedule.tiling),
        packs_(int(tiling_.packs)),
        pitch_(pitch(tiling_)),
        memory_(block_memory + warp_number() * warp_size * pitch_ * Body::slot_bytes),
        row_(row),
        end_row_(end_row),
        step_(step),
        steps_(Index(body.extent[time])) {}

  RICCI_FN Index first_step(int thread) const { return step_ + stretch_of(tiling_, thread) * (packs_ * lanes); }

  RICCI_FN bool exists() const {
    return (Body::row_lanes > 1 || row_ + row_of(tiling_, thread_number()) < end_row_) &&
           first_step(thread_number()) < steps_;
  }

  /// The first point of this thread's stretch.
  RICCI_FN Point start() const {
    Point at{};
    Index row = row_ + row_of(tiling_, thread_number());
    if constexpr (Body::row_lanes > 1) {
      // All of a warp's threads take part in its lanes' totals, so spare ones repeat the last row.
      row = lesser(row, end_row_ - Body::row_lanes + row % Body::row_lanes);
    }
    locate<0, time>(body_, row, at);
    at[time] = first_step(thread_number());
    return at;
  }

  /// Starts the copies of the warp's inputs, as one group. With `RowsFirst`, a warp has many short pieces. With
  /// `Advances`, they are only those of a reverse sweep's forward steps.
  template <bool RowsFirst, bool Advances = false>
  RICCI_FN void read() const {
    const auto copy = [&](auto access, int slot, const Point& at, int length) {
      if (Advances && !decltype(access)::advances) return;
      move(access, slot, at, length,
           [](auto* shared, const auto* global) { copy_soon<is_broadcast<decltype(access)>>(shared, global); });
    };
    if constexpr (staged && !along && Body::row_lanes > 1) {
      const Point first = start();
      const int count = int(lesser(Index{packs_}, steps_ - first[time]));
      Body::each_input([&](auto access) {
        using Sharing = SameLanes<decltype(access)::same_lanes>;
        RICCI_UNROLL_BY(2)
        for (int k = Sharing::first_step(); k < count; k += Sharing::count)
          copy(access, Sharing::slot(k), moved<time>(first, k), 1);
      });
    } else {
      for_each_moved<RowsFirst>([&](int slot, const Point& at, int length) {
        Body::each_input([&](auto access) { copy(access, slot, at, length); });
      });
    }
    end_copy_group();
  }

  RICCI_FN void prefetch() const {
    for_each_moved<false>([&](int /*slot*/, const Point& at, int /*length*/) { body_.prefetch(at); });
  }

  template <bool RowsFirst>
  RICCI_FN void write() const {
    if constexpr (along) {
      for_each_moved<RowsFirst>([&](int slot, const Point& at, int length) {
        Body::each_output([&](auto access) {
          move(access, slot, at, length,
               [](const auto* shared, auto* global) { store_pack(global, load_pack(shared)); });
        });
      });
    }
  }

  /// Takes this thread's steps, which must exist. `observe(at, in, lane)` comes before each that is not an edge, and
  /// gives what it steers by.
  template <bool Stores, int Unrolled = Body::packs, class Observe>
  RICCI_FN void walk(typename Body::template State<1>& state, Observe observe) const {
    const Point first = start();
    const Index left = steps_ - first[time];
    const int count = int(lesser(Index{packs_}, (left + lanes - 1) / lanes));
    const int steady_end = int(lesser(Index{packs_}, (left - 1) / lanes));
    for (int k = 0; k < count; ++k) {
      if (first[time] + k * lanes >= Index(tiling_.head)) {
        if constexpr (Body::turns > 1) {
          k = walk_in_turns<Stores>(first, k, steady_end, state);
        } else {
          RICCI_UNROLL_BY(Unrolled)
          for (; k < steady_end; ++k) {
            take_pack<Stores>(first, k, lanes, [&](const Point& at, const auto& in, int lane, auto& out) {
              body_.step(at, in, lane, state, 0, out, observe(at, in, lane));
            });
          }
        }
        if (k == count) break;
      }
      const int length = int(lesser(Index{lanes}, left - k * lanes));
      take_pack<Stores>(first, k, length, [&](const Point& at, const auto& in, int lane, auto& out) {
        body_.edge(at, in, lane, state, 0, out);
      });
    }
  }

  /// Those that are staged for this thread's `k`th pack.
  RICCI_FN auto inputs(int k) const {
    typename Body::template Inputs<lanes> in;
    Body::each_input([&](auto access) {
      using Sharing = SameLanes<decltype(access)::same_lanes>;
      const auto pack = load_pack(slot_of(access, along ? own_slot(k) : Sharing::slot(k)));
      RICCI_UNROLL
      for (int lane = 0; lane < lanes; ++lane)
        access.of(in)[lane] = from_stored<typename decltype(access)::Element>(pack[position(access, lane)]);
    });
    return in;
  }

  RICCI_FN void put_outputs(int k, const Point& at, int length,
                            const typename Body::template Outputs<lanes>& out) const {
    Body::each_output([&](auto access) { put(access, own_slot(k), at, length, access.of(out)); });
  }

 private:
  /// Whether neighbouring rows are likely to read the same bytes: those of a tuple.
  template <class Access>
  static constexpr bool is_broadcast = Access::aligned&& lanes* Body::sharing_rows == 1;

  /// A row's lanes take turns to compute what they all need of a step. Returns the first step that is left.
  template <bool Stores>
  RICCI_FN int walk_in_turns(const Point& first, int k, int end, typename Body::template State<1>& state) const {
    const int turn = lane_number() % Body::turns;
    const auto prepare = [&](int from) {
      typename Body::template Side0<1> own;
      take_pack<false>(first, from + turn, 1, [&](const Point& at, const auto& in, int lane, auto& /*out*/) {
        body_.prepare(Phase<0>{}, at, in, lane, state, 0, own);
      });
      return own;
    };
    if (k + Body::turns > end) return k;
    RICCI_NO_UNROLL
    for (auto next = prepare(k); k + Body::turns <= end; k += Body::turns) {
      // One turn ahead, so that its long chain of operations runs beside the steps.
      const auto own = next;
      next = prepare(lesser(k + Body::turns, end - Body::turns));
      RICCI_UNROLL
      for (int step = 0; step < Body::turns; ++step) {
        const auto prepared = shuffle(own, lane_number() - turn + step);
        take_pack<Stores>(first, k + step, 1, [&](const Point& at, const auto& in, int lane, auto& out) {
          body_.step(at, in, lane, state, 0, out, prepared);
        });
      }
    }
    return k;
  }

  /// A slot holds its elements as memory does: in their stored type, and reversed if time runs backwards.
  template <class Access>
  RICCI_FN auto* slot_of(Access /*access*/, int slot) const {
    using Slot = Pack<Stored<typename Access::Element>, lanes>;
    return reinterpret_cast<Slot*>(memory_ + Access::plane * warp_size * pitch_) + slot;
  }

  template <class Access>
  RICCI_FN static int position(Access /*access*/, int lane) {
    return along && Access::step < 0 ? lanes - 1 - lane : lane;
  }

  /// Calls `transfer(shared, global)` on the largest aligned pieces of a pack.
  template <class Access, class Transfer>
  RICCI_FN void move(Access access, int slot, const Point& at, int length, Transfer transfer) const {
    using Element = Stored<typename Access::Element>;
    auto* const shared = slot_of(access, slot);
    auto* const global = reinterpret_cast<Element*>(access.address(body_, at)) - position(access, 0);
    using Whole = Pack<Element, lanes * Body::sharing_rows>;
    if ((lanes * Body::sharing_rows > 1 || Access::aligned) && length == lanes)
      return transfer(reinterpret_cast<Whole*>(shared), reinterpret_cast<Whole*>(global));
    RICCI_NO_UNROLL
    for (int lane = 0; lane < length; ++lane) {
      const int k = position(access, lane);
      if constexpr (IsComplex<Element>) {
        transfer(&(*shared)[k].re, &global[k].re);
        transfer(&(*shared)[k].im, &global[k].im);
      } else {
        transfer(&(*shared)[k], global + k);
      }
    }
  }

  RICCI_FN int own_slot(int k) const { return along ? lane_number() * pitch_ + k : k * warp_size + lane_number(); }

  template <bool Stores, class Take>
  RICCI_FN void take_pack(const Point& first, int k, int length, Take take) const {
    const Point at = moved<time>(first, k * lanes);
    typename Body::template Inputs<lanes> in;
    typename Body::template Outputs<lanes> out{};
    if constexpr (staged) {
      in = inputs(k);
    } else {
      in = body_.template fetch<lanes>(at, length);
    }
    RICCI_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane < length) take(in_lane<time, Body>(at, lane), in, lane, out);
    }
    if constexpr (Stores) put_outputs(k, at, length, out);
  }

  template <class Access, class Values>
  RICCI_FN void put(Access access, int slot, const Point& at, int length, const Values& values) const {
    using Element = typename Access::Element;
    if constexpr (along && staged) {
      Pack<Stored<Element>, lanes> pack;
      RICCI_UNROLL
      for (int lane = 0; lane < lanes; ++lane) pack[position(access, lane)] = to_stored<Element>(values[lane]);
      store_pack(slot_of(access, slot), pack);
    } else {
      write_lanes<lanes, Access::step, (lanes > 1)>(access.address(body_, at), access.stride(body_), length, values);
    }
  }

  /// Calls `visit(slot, at, length)` for the packs that this thread moves.
  template <bool RowsFirst, class Visit>
  RICCI_FN void for_each_moved(Visit visit) const {
    if constexpr (!staged) return;
    if constexpr (along) {
      for_each_coalesced<RowsFirst>(visit);
    } else if (exists()) {
      const int place = lane_number() % Body::sharing_rows;
      const Point first = moved<Body::lane_dim>(start(), -place);
      const int count = int(lesser(Index{packs_}, steps_ - first[time]));
      RICCI_UNROLL_BY(4)
      for (int k = place; k < count; k += Body::sharing_rows)
        visit(k * warp_size + lane_number() - place, moved<time>(first, k), 1);
    }
  }

  /// The warp has one piece of each of its rows. A piece takes a power of two of lanes, and a whole warp at most.
  template <bool RowsFirst, class Visit>
  RICCI_FN void for_each_coalesced(Visit visit) const {
    const int leader = thread_number() - lane_number();
    const int sharing_bits = lesser(int(tiling_.stretch_bits), 5);
    const Index row = row_ + row_of(tiling_, leader);
    const Index step = first_step(leader);
    const int rows = int(lesser(Index{warp_size >> sharing_bits}, end_row_ - row));
    if (step >= steps_) return;
    const int length = int(lesser(Index{(packs_ << sharing_bits) * lanes}, steps_ - step));
    const int whole = length / lanes;
    const int span_bits = lesser(bits_for(u32(packs_ << sharing_bits)), 5);
    const int own_row = lane_number() >> span_bits;
    const int own_pack = lane_number() & ((1 << span_bits) - 1);
    const auto visit_pack = [&](int r, int k, int count) {
      Point at{};
      locate<0, time>(body_, row + r, at);
      at[time] = step + k * lanes;
      visit((r << sharing_bits) * pitch_ + k, at, count);
    };
    if constexpr (RowsFirst) {
      RICCI_NO_UNROLL
      for (int k = own_pack; k < whole; k += 1 << span_bits) {
        RICCI_UNROLL_BY(4)
        for (int r = own_row; r < rows; r += warp_size >> span_bits) visit_pack(r, k, lanes);
      }
    } else {
      RICCI_NO_UNROLL
      for (int r = 0; r < rows; ++r) {
        RICCI_UNROLL_BY(4)
        for (int k = lane_number(); k < whole; k += warp_size) visit_pack(r, k, lanes);
      }
    }
    if (length % lanes != 0 && lane_number() < rows) visit_pack(lane_number(), whole, length % lanes);
  }

  const Body& body_;
  const Tiling& tiling_;
  int packs_;
  int pitch_;
  u8* memory_;  ///< the warp's
  Index row_;
  Index end_row_;
  Index step_;
  Index steps_;
};

}  // namespace ricci::kernel
