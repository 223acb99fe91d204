#pragma once

#include "kernels/common/algebra.hpp"
#include "kernels/cuda/stage.cuh"

// A recurrence in order: a thread for each row, with the state in registers. While a warp works on one stretch of its
// rows, the next is on its way.

namespace ricci::kernel::serial_rows {

using Schedule = GpuSchedule;

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  const Tiling& tiling = body.schedule.tiling;
  const auto steps = Index(body.extent[Body::rank - 1]);
  const auto length = Index(tiling.packs * Body::lanes);
  const int bytes = Stage<Body>::block_bytes(tiling);
  u8* const memory = shared_memory<u8>(steps > length ? 2 * bytes : bytes);
  const auto stage = [&](Index step, int buffer) {
    return Stage<Body>(body, memory + buffer * bytes, Index(block_number()) * Body::threads, step);
  };

  stage(0, 0).template read<true>();
  typename Body::template State<1> state;
  const bool exists = stage(0, 0).exists();
  if (exists) {
    body.recall(stage(0, 0).start(), state, 0);
    body.enter(stage(0, 0).start(), state, 0);
  }
  Replay<Body, 1> replay;
  bool has_begun = false;
  const auto steer = [&](const auto& at, const auto& in, int lane) {
    if (!has_begun) replay.begin_at(0, state);
    has_begun = true;
    return replay.take(StepOf<Body, Body::lanes, 1>{body, at, in, lane, state, 0});
  };
  int buffer = 0;
  for (Index step = 0; step < steps; step += length, buffer ^= 1) {
    stage(step + length, buffer ^ 1).template read<true>();
    await_copy_groups<1>();
    sync_warp();  // the warp's inputs, before each thread reads its own
    if (exists) stage(step, buffer).template walk<true>(state, steer);
    sync_warp();  // each thread's outputs, before the warp writes them out
    stage(step, buffer).template write<true>();
    sync_warp();  // those reads, before the next inputs replace them
  }
}

}  // namespace ricci::kernel::serial_rows
