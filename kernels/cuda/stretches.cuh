#pragma once

#include "kernels/common/stretches.hpp"
#include "kernels/cuda/walk.cuh"

// See kernels/common/stretches.hpp. A thread has one stretch. In the first round, a guess warms up over the end of the
// stretch before. In each later one, a thread starts `reach` stretches back, skips those that it meets, and takes its
// own steps again if it has come to another state.

namespace ricci::kernel::stretches {

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  constexpr int time = Body::rank - 1;
  const Schedule& schedule = body.schedule;
  const auto count = Index(schedule.count);
  const Index rows = count_points<0, time>(body);
  const Index thread = Index(block_number()) * Body::threads + thread_number();
  const bool is_first = !(Body::guesses || Body::watches) || schedule.round == 0;
  if (thread >= rows * count || (schedule.round > 1 && !schedule.unsettled[schedule.round - 1])) return;
  if (thread == 0 && is_first) {
    for (int round = 0; round < most_rounds; ++round) schedule.unsettled[round] = false;
    *schedule.has_failed = false;
  }
  const Index number = Body::lane_dim == time ? thread / count : thread % rows;
  const Index own = Body::lane_dim == time ? thread % count : thread / rows;
  const Row<Body> row(body, number);
  if (Body::watches && !is_first && !row.amplifies()) return;
  const auto* const known = static_cast<const Record<Body>*>(schedule.earlier) + i64{number} * count;

  typename Body::template State<1> state;
  Index stretch = Body::guesses && own > 0 ? own - 2 : own;
  if (is_first) {
    if (own == 0) schedule.looks[number] = {int(count), 0};
    body.enter(moved<time>(row.at, Body::guesses ? 0 : Index(row.begin_of(own))), state, 0);
  } else if (own == 0) {
    row.records[0] = known[0];
    return;
  } else {
    if (!row.are_same(known[own - 1].leaving, known[own].entering))
      store_relaxed(schedule.unsettled + schedule.round, true);
    stretch = own > schedule.reach ? own - Index(schedule.reach) : 1;
    Body::restore(known[stretch - 1].leaving, state, 0);
  }
  Record<Body> made;
  RICCI_NO_UNROLL
  for (; stretch <= own; ++stretch) {
    for (; !is_first && stretch <= own && row.are_same(Body::save(state, 0), known[stretch].entering); ++stretch)
      Body::restore(known[stretch].leaving, state, 0);
    if (stretch > own) {
      row.records[own] = known[own];
      return;
    }
    // A guess is what the row's head makes of its start.
    const bool is_head = is_first && stretch == own - 2;
    const auto end = Index(is_head ? schedule.head : row.begin_of(stretch + 1));
    const auto begin = Index(is_head ? 0 : is_first && stretch < own ? end - schedule.reach : row.begin_of(stretch));
    made.entering = Body::save(state, 0);
    walk_alone(body, row.at, begin, end, Index(schedule.head), state, stretch == own);
  }
  made.leaving = Body::save(state, 0);
  made.is_suspect = row.has_failed(state, 0);
  row.records[own] = made;
}

/// A thread looks at one stretch. In the last of a row's blocks to have looked, one thread runs the first that is
/// doubted, and then all look for the next.
template <class Body>
RICCI_FN void finish(const Body& body) {
  using Index = typename Body::Index;
  const int count = int(body.schedule.count);
  const int blocks = (count + Body::threads - 1) / Body::threads;
  const Row<Body> row(body, block_number() / blocks);
  Look& look = body.schedule.looks[block_number() / blocks];
  const int own = int(block_number() % blocks) * Body::threads + thread_number();
  if (own < count && row.is_doubted(own)) {
    atomic_min(&look.doubted, own);
    fence();
  }
  sync_block();  // each doubt, before the count that announces it
  if (!sync_any(thread_number() == 0 && atomic_add(&look.blocks, 1) == blocks - 1)) return;
  fence();  // that count, before the read of the doubt

  constexpr int looks = sizeof(Record<Body>) <= 32 ? 8 : 1;
  int* const found = shared_memory<int>(1);
  for (int first = load_relaxed(&look.doubted); first <= count;) {
    if (thread_number() == 0) *found = count;
    sync_block();  // that, and the records that have changed, before all look
    for (int doubted = count; first < count; first += looks * Body::threads) {
      RICCI_UNROLL
      for (int k = 0; k < looks; ++k) {
        const int stretch = lesser(first + k * Body::threads + thread_number(), count - 1);
        doubted = lesser(doubted, row.is_doubted(stretch) ? stretch : count);
      }
      if (doubted < count) atomic_min(found, doubted);
      if (sync_any(doubted < count)) break;  // the least, before it is read
    }
    if (thread_number() == 0) {
      *found = int(row.repair(*found, [&](i64 begin, i64 end, auto& state) {
        walk_alone(body, row.at, Index(begin), Index(end), Index(body.schedule.head), state);
      }));
    }
    sync_block();  // where the repair has ended, before all read that
    first = *found;
    sync_block();  // those reads, before the next look
  }
}

}  // namespace ricci::kernel::stretches
