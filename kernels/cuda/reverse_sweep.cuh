#pragma once

#include "kernels/common/algebra.hpp"
#include "kernels/cuda/packs.cuh"
#include "kernels/cuda/stage.cuh"

// A gradient's steps in reverse, with a thread or some lanes for each row. The last dimension counts those steps, so
// the forward ones go down it. First they all run, and leave a checkpoint of their state at the edge of each stretch.
// Then each stretch runs forwards again, with the state of each step on a tape in shared memory, and then in reverse.
// See Gu and Dao, "Mamba: Linear-Time Sequence Modeling with Selective State Spaces" (2023).
//
// A team is the rows that differ only in the one that `Body::each_sum` is summed over. Each of its blocks stores a
// part.

namespace ricci::kernel::reverse_sweep {

/// Values with `Bytes` of room each, for each of several holders, whose accesses are then neighbours.
template <class T, int Bytes, class Offset>
struct Slots {
  static constexpr int width = Bytes % 16 == 0 ? 4 : Bytes % 8 == 0 ? 2 : 1;
  static constexpr int pieces = Bytes / 4 / width;
  using Piece = Pack<u32, width>;
  static_assert(sizeof(T) <= Bytes || __is_empty(T));

  void* memory;
  Offset holders;
  Offset holder;

  RICCI_FN Piece* at(Offset index, int piece) const {
    return static_cast<Piece*>(memory) + ((index * pieces + piece) * holders + holder);
  }
  RICCI_FN void put(Offset index, const T& value) const {
    if constexpr (Bytes > 0) {
      Lanes<Piece, pieces> bits{};
      memcpy(&bits, &value, sizeof value);
      RICCI_UNROLL
      for (int k = 0; k < pieces; ++k) store_pack(at(index, k), bits[k]);
    }
  }
  RICCI_FN T get(Offset index) const {
    T value{};
    if constexpr (Bytes > 0) {
      Lanes<Piece, pieces> bits;
      RICCI_UNROLL
      for (int k = 0; k < pieces; ++k) bits[k] = load_pack(at(index, k));
      memcpy(&value, &bits, sizeof value);
    }
    return value;
  }
};

template <class Body>
class Block {
 public:
  RICCI_FN explicit Block(const Body& body)
      : body_(body),
        schedule_(body.schedule),
        steps_(Index(body.extent[time])),
        part_(block_number() % int(schedule_.parts)),
        end_row_(Index(block_number() / int(schedule_.parts) + 1) * Index(schedule_.team)),
        first_row_(end_row_ - Index(schedule_.team) + Index(part_) * threads),
        memory_(shared_memory<u8>(sums_at + Body::batch * sum_pitch * Body::sum_bytes)),
        exists_(stage(0).exists()) {}

  RICCI_FN void run() {
    const auto first = Index(schedule_.first_stretch);
    const auto end = Index(schedule_.end_stretch);
    const auto between_launches = in_scratch<State, Body::state_bytes>(schedule_.states);
    if (first > 0) {
      state_ = between_launches.get(0);
    } else {
      if (exists_) {
        body_.recall(stage(0).start(), state_, 0);
        body_.enter(stage(0).start(), state_, 0);
      }
      if constexpr (Body::tape_bytes > 0) leave_checkpoints();
    }
    stage(first).template read<true>();
    Snapshot next = checkpoints().get(first);
    for (Index stretch = first; stretch < end; ++stretch) {
      Body::restore(next, state_, 0);
      if (stretch + 1 < end) {
        next = checkpoints().get(stretch + 1);
        stage(stretch + 1).template read<true>();
      } else {
        end_copy_group();
      }
      const Stage<Body> now = arrived<0>(stretch);
      if constexpr (Body::tape_bytes > 0) go_forward<0>(now);
      go_back(now);
      sync_warp();  // each thread's outputs, before the warp writes them out
      now.template write<true>();
      sync_warp();  // all reads of this stretch, before the next ones replace it
    }
    if (end * length < steps_) between_launches.put(0, state_);
  }

 private:
  using Index = typename Body::Index;
  using Point = typename Body::Point;
  using Snapshot = typename Body::Snapshot;
  using State = typename Body::template State<1>;
  using Inputs = typename Body::template Inputs<1>;
  /// What a row's lanes all need of a step: 0 in reverse, and 1 if it only goes forwards.
  template <int Side>
  using Common = If<Side == 0, typename Body::template Side0<1>, typename Body::template Side1<1>>;

  static constexpr int time = Body::rank - 1;
  static constexpr int threads = Body::threads;
  static constexpr int length = Body::stretch;
  static constexpr int row_lanes = Body::row_lanes;
  static constexpr int unrolled = Body::packs;
  static constexpr int sum_pitch = threads + row_lanes;  ///< puts the steps that a warp sums on different banks
  // In shared memory.
  static constexpr int stage_bytes = threads * (length | 1) * Body::slot_bytes;
  static constexpr int tape_at = 2 * stage_bytes;
  static constexpr int common_at = tape_at + length * threads * Body::tape_bytes;
  static constexpr int sums_at = (common_at + length * (threads / row_lanes) * Body::common_bytes + 15) / 16 * 16;

  RICCI_FN Stage<Body> stage(Index stretch) const {
    return Stage<Body>(body_, memory_ + int(stretch & 1) * stage_bytes, first_row_, stretch * length, end_row_);
  }
  RICCI_FN int count_in(const Stage<Body>& now) const { return int(lesser(Index{length}, steps_ - now.first_step(0))); }
  RICCI_FN bool are_steady(Index first, int count) const { return first + count <= steps_ - Index(schedule_.tail); }

  template <class T, int Bytes>
  RICCI_FN static Slots<T, Bytes, i64> in_scratch(void* memory) {
    return {memory, i64{block_count()} * threads, i64{block_number()} * threads + thread_number()};
  }
  RICCI_FN auto checkpoints() const { return in_scratch<Snapshot, Body::tape_bytes>(schedule_.checkpoints); }
  RICCI_FN Slots<Snapshot, Body::tape_bytes, int> tape() const { return {memory_ + tape_at, threads, thread_number()}; }
  template <int Side>
  RICCI_FN Slots<Common<Side>, Side == 0 ? Body::common_bytes : Body::forward_bytes, int> common() const {
    // Each warp has its own, as no barrier keeps them in step.
    constexpr int rows = warp_size / row_lanes;
    return {memory_ + common_at + warp_number() * length * rows * Body::common_bytes, rows, lane_number() / row_lanes};
  }

  RICCI_FN void leave_checkpoints() {
    Index stretch = (steps_ - 1) / length;
    if (stretch > 0) stage(stretch).template read<true, true>();
    for (; checkpoints().put(stretch, Body::save(state_, 0)), stretch > 0; --stretch) {
      stretch > 1 ? stage(stretch - 1).template read<true, true>() : end_copy_group();
      go_forward<1>(arrived<1>(stretch));
      sync_warp();  // all reads of this stretch, before the next ones replace it
    }
  }

  /// Waits for its inputs. A row's lanes then take turns to compute what they all need.
  template <int Side>
  RICCI_FN Stage<Body> arrived(Index stretch) const {
    const Stage<Body> now = stage(stretch);
    await_copy_groups<1>();
    sync_warp();  // the warp's inputs, before each thread reads its own
    if constexpr (!__is_empty(Common<Side>)) {
      const Point first = now.start();
      const int count = count_in(now);
      RICCI_UNROLL_BY(2)
      for (int k = lane_number() % row_lanes; k < count; k += row_lanes) {
        Common<Side> values;
        body_.prepare(Phase<Side>{}, moved<time>(first, k), now.inputs(k), 0, state_, 0, values);
        common<Side>().put(k, values);
      }
      sync_warp();  // those, before the other lanes read them
    }
    return now;
  }

  /// With side 0, it fills the tape.
  template <int Side>
  RICCI_FN void go_forward(const Stage<Body>& now) {
    const Point first = now.start();
    const auto take = [&](int from, auto steps, auto phase) {
      // All reads come first, as a compiler would not move them past a write to shared memory.
      Inputs in[steps.value];
      Common<Side> values[steps.value];
      RICCI_UNROLL
      for (int k = 0; k < steps.value; ++k) in[k] = now.inputs(from + k), values[k] = common<Side>().get(from + k);
      RICCI_UNROLL
      for (int k = steps.value - 1; k >= 0; --k) {
        if constexpr (Side == 0) tape().put(from + k, Body::save(state_, 0));
        body_.advance(phase, moved<time>(first, from + k), in[k], 0, state_, 0, values[k]);
      }
    };
    int left = exists_ ? count_in(now) : 0;
    RICCI_NO_UNROLL
    while (left % unrolled != 0 || (left > 0 && !are_steady(first[time], left))) take(--left, Width<1>{}, Phase<1>{});
    RICCI_NO_UNROLL
    while (left > 0) take(left -= unrolled, Width<unrolled>{}, Phase<0>{});
  }

  RICCI_FN void go_back(const Stage<Body>& now) {
    const Point first = now.start();
    const auto take = [&](int from, auto steps, auto step) {
      Inputs in[steps.value];
      Common<0> values[steps.value];
      Snapshot entering[steps.value];
      RICCI_UNROLL
      for (int k = 0; k < steps.value; ++k)
        in[k] = now.inputs(from + k), values[k] = common<0>().get(from + k), entering[k] = tape().get(from + k);
      RICCI_UNROLL
      for (int k = 0; k < steps.value; ++k) {
        typename Body::template Outputs<1> out{};
        Body::restore(entering[k], state_, 0);
        step(moved<time>(first, from + k), in[k], out, values[k]);
        now.put_outputs(from + k, moved<time>(first, from + k), 1, out);
        Body::each_sum([&](auto sum) { items(sum, (from + k) % Body::batch)[thread_number()] = sum.of(out)[0]; });
      }
    };
    const int count = count_in(now);
    RICCI_NO_UNROLL
    for (int batch = 0; batch < count; batch += Body::batch) {
      const int end = lesser(batch + Body::batch, count);
      RICCI_NO_UNROLL
      for (int k = batch; exists_ && k < end;) {
        if (k % unrolled == 0 && first[time] + k >= Index(schedule_.tiling.head) &&
            are_steady(first[time] + k, unrolled)) {
          take(k, Width<unrolled>{}, [&](const Point& at, const Inputs& in, auto& out, const Common<0>& values) {
            body_.step(at, in, 0, state_, 0, out, values);
          });
          k += unrolled;
        } else {
          take(k++, Width<1>{}, [&](const Point& at, const Inputs& in, auto& out, const Common<0>& /*values*/) {
            body_.edge(at, in, 0, state_, 0, out);
          });
        }
      }
      if constexpr (Body::sum_bytes > 0) add_up(now.first_step(0) + batch, end - batch);
    }
  }

  template <class Sum>
  RICCI_FN auto* items(Sum /*sum*/, int step) const {
    u8* const plane = memory_ + sums_at + Body::batch * sum_pitch * Sum::plane;
    return reinterpret_cast<typename Sum::Element*>(plane) + step * sum_pitch;
  }

  /// The warps take turns at the sums. Where a batch has too few for all of a warp's lanes, several share each.
  RICCI_FN void add_up(Index first, int count) const {
    constexpr int sums = Body::batch * row_lanes;
    constexpr int ways = sums < warp_size ? warp_size / sums : 1;
    const int rows = int(lesser(Index{threads}, end_row_ - first_row_)) / row_lanes;
    Point at{};
    locate<0, time>(body_, first_row_, at);
    at[time - (row_lanes > 1 ? 2 : 1)] = part_;
    int turn = 0;
    sync_block();  // each thread's items, before others add them up
    Body::each_sum([&](auto sum) {
      using Total = reducers::sum<typename decltype(sum)::Element>;
      if (turn++ % (threads / warp_size) != warp_number()) return;
      RICCI_NO_UNROLL
      for (int number = lane_number() / ways; number < sums; number += warp_size / ways) {
        const int step = number / row_lanes;
        const auto* const own = items(sum, step) + number % row_lanes;
        Total totals[2] = {Total::none(), Total::none()};
        if (rows == threads / row_lanes && threads / row_lanes % (2 * ways) == 0) {
          RICCI_UNROLL_BY(16)
          for (int row = 0; row < threads / row_lanes; row += 2 * ways) {
            totals[0].add(own[(row + lane_number() % ways) * row_lanes], 0);
            totals[1].add(own[(row + ways + lane_number() % ways) * row_lanes], 0);
          }
        } else {
          RICCI_NO_UNROLL
          for (int row = lane_number() % ways; row < rows; row += ways) totals[0].add(own[row * row_lanes], 0);
        }
        totals[0].merge(totals[1]);
        const auto total = across_lanes<ways>(totals[0]).result();
        Point target = at;
        if constexpr (row_lanes > 1) target[time - 1] = number % row_lanes;
        target[time] = first + step - Index(schedule_.first_stretch) * length;
        if (step < count) write(sum.address(body_, target), total);
      }
    });
    sync_block();  // those reads, before the next batch's items replace them
  }

  const Body& body_;
  const Schedule& schedule_;
  Index steps_;
  int part_;
  Index end_row_;
  Index first_row_;
  u8* memory_;
  bool exists_;
  State state_{};
};

template <class Body>
RICCI_FN void run(const Body& body) {
  Block<Body>(body).run();
}

}  // namespace ricci::kernel::reverse_sweep
