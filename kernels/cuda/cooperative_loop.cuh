#pragma once

#include "kernels/common/cooperative_loop.hpp"
#include "kernels/cuda/warp.cuh"

namespace ricci::kernel::cooperative_loop {

template <int Threads, class T>
RICCI_FN T& remembered(i64 round, int thread) {
  return shared_memory<T>(remembered_rounds * Threads)[(int(round) & (remembered_rounds - 1)) * Threads + thread];
}

template <int Threads, class T>
RICCI_FN void remember(const Turn& turn, T value) {
  remembered<Threads, T>(turn[1], thread_number()) = value;
}

template <int Threads, class T>
RICCI_FN T recall(const Turn& turn, i64 rounds_ago, i64 members_before) {
  return remembered<Threads, T>(turn[1] - rounds_ago, thread_number() - int(members_before));
}

template <class Body, class AnyPhase>
RICCI_FN void take_turn(const Body& body, const typename Body::Point& at, AnyPhase phase, Turn turn) {
  if constexpr (Reduces<Body, AnyPhase>) {
    auto total = Body::none(phase);
    RICCI_UNROLL_BY(8)
    for (int item = 0; item < int(body.schedule.phases[AnyPhase::number].items); ++item)
      body.items(phase, at, moved<3>(turn, item), [&, item](auto... value) { total.add(value..., item); });
    body.act(phase, at, turn, total.result());
  } else {
    body.act(phase, at, turn, 0);
  }
}

/// A block has whole teams.
template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  const int size = int(body.schedule.grain);
  const Index number = Index(block_number()) * (Body::threads / size) + thread_number() / size;
  const bool exists = number < count_points<0, Body::rank>(body);
  const int own = thread_number() % size;
  typename Body::Point at{};
  locate<0, Body::rank>(body, number, at);
  for_each_phase(body, [&](auto phase, i64 step, i64 round) {
    const Work& work = body.schedule.phases[phase.number];
    for (int member = own; exists && member < int(work.members); member += size) {
      take_turn(body, at, phase, {step, round, member, 0});
      if constexpr (!Body::takes_turns) break;  // so that what follows from the member alone is computed once
    }
    size > warp_size ? sync_block() : sync_warp();  // the phase's writes, before the next phase reads them
  });
}

}  // namespace ricci::kernel::cooperative_loop
