#pragma once

#include "kernels/cuda/packs.cuh"
#include "kernels/cuda/warp.cuh"

// A group of threads takes one part of one output's items. Neighbouring threads are in one group if the items are
// neighbours in memory, and in neighbouring groups if the outputs are. With several parts, `finish` merges them.
#include "kernels/common/sinks.hpp"
#include "kernels/common/updates.hpp"

namespace ricci::kernel::reduce {

using Schedule = GpuSchedule;

template <class Body>
inline constexpr bool along = Body::lane_dim >= Body::outer_rank;

/// For one output, or if the lanes go across outputs, for a whole pack of them.
template <class Body>
using Totals = Lanes<typename Body::Reducer, along<Body> ? 1 : Body::lanes>;

/// Calls `use(at, inputs, width)` for a member's share of items `[begin, end)`, where the lanes go across outputs. Its
/// items come in runs, whose addresses are a constant apart. A staged input has a whole run read at once.
template <class Body, class Use>
RICCI_FN void visit_across(const Body& body, const typename Body::Point& output, typename Body::Index begin,
                           typename Body::Index end, int member, Use use) {
  using Index = typename Body::Index;
  const auto item = [&](Index position) {
    auto at = output;
    locate<Body::outer_rank, Body::rank>(body, position, at);
    return at;
  };
  Index first = begin + member * Body::packs;
  for (; first + Body::packs <= end; first += Index(body.schedule.group) * Body::packs) {
    typename Body::template Inputs<Body::lanes> inputs[Body::packs];
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) inputs[k] = body.template fetch<Body::lanes>(item(first + k));
    Body::each_staged([&, first]<class Access>(Access) {
      const auto run = read_lanes<Body::packs, 1, true>(Access::address(body, item(first)), 1, Body::packs);
      RICCI_UNROLL
      for (int k = 0; k < Body::packs; ++k) Access::of(inputs[k])[0] = run[k];
    });
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) use(item(first + k), inputs[k], Width<Body::lanes>{});
  }
  RICCI_UNROLL_BY(2)
  for (; first < end; ++first) use(item(first), body.template fetch<Body::lanes>(item(first)), Width<Body::lanes>{});
}

/// Records the faults of a member's share of packs `[begin, end)`.
template <class Body>
RICCI_FN void record_faults(const Body& body, typename Body::Point at, typename Body::Index begin,
                            typename Body::Index end, int member) {
  using Index = typename Body::Index;
  constexpr int run = along<Body> ? 1 : Body::packs;
  for (Index first = begin + member * run; first < end; first += Index(body.schedule.group) * run) {
    RICCI_NO_UNROLL
    for (Index pack = first; pack < lesser(first + run, end); ++pack) {
      along<Body> ? locate_pack<Body::outer_rank, Body::rank>(body, pack, at)
                  : locate<Body::outer_rank, Body::rank>(body, pack, at);
      RICCI_NO_UNROLL
      for (int lane = 0; lane < (along<Body> ? pack_length<Body::rank>(body, at) : Body::lanes); ++lane)
        body.run(moved<Body::lane_dim>(at, lane), body.template fetch<1>(moved<Body::lane_dim>(at, lane)), 0,
                 Careful{});
    }
  }
}

/// An older NVRTC compiles a discarded branch inside a generic lambda, so this one has a function of its own.
template <int N, class Body, class Run>
RICCI_FN void with_item_stores(const Body& body, const typename Body::Point& first, Run run) {
  if constexpr (StoresItems<Body>) {
    typename Body::template Outputs<N> out;
    run(out);
    body.store_items(first, out);
  } else {
    run();
  }
}

template <class Body>
RICCI_FN void add_part(const Body& body, const typename Body::Point& output, int part, int member,
                       Totals<Body>& totals) {
  using Index = typename Body::Index;
  constexpr int outer = Body::outer_rank;
  constexpr int last = Body::rank - 1;
  const auto group = Index(body.schedule.group);
  const Index begin = part * Index(body.schedule.part_packs);
  const Index packs = along<Body> ? count_points<outer, last>(body) * packs_per_row<Body::rank>(body)
                                  : count_points<outer, Body::rank>(body);
  const Index end = lesser(begin + Index(body.schedule.part_packs), packs);

  int failed = 0;
  const auto add_lanes = [&](const auto& first, const auto& in, auto width, auto&... out) {
    RICCI_UNROLL
    for (int lane = 0; lane < width.value; ++lane) {
      const auto at = moved<Body::lane_dim>(first, lane);
      const auto deliver = [&, lane](auto... item) { totals[along<Body> ? 0 : lane].add(item..., at[last]); };
      body.run(at, in, lane, quick(deliver, failed), out...);
    }
  };
  const auto add = [&](const auto& first, const auto& in, auto width) {
    with_item_stores<decltype(width)::value>(body, first, [&](auto&... out) { add_lanes(first, in, width, out...); });
  };

  if constexpr (along<Body>) {
    for (Index first = begin + member; first < end; first += group * Body::packs)
      visit_packs<outer, Body::rank>(body, output, first, group, end, add);
  } else {
    visit_across(body, output, begin, end, member, add);
  }
  if constexpr (Body::can_fail) {
    if (failed != 0) record_faults(body, output, begin, end, member);
  }
}

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  constexpr int width = along<Body> ? 1 : Body::lanes;
  const int group = int(body.schedule.group);
  const int parts = int(body.schedule.parts);
  const int groups = Body::threads / group;
  const int thread = thread_number();
  const int member = along<Body> ? thread % group : thread / groups;
  const int part = block_number() % parts;
  const Index output =
      (Index(block_number() / parts) * groups + (along<Body> ? thread / group : thread % groups)) * width;
  const bool exists = output < count_points<0, Body::outer_rank>(body);

  typename Body::Point at{};
  locate<0, Body::outer_rank>(body, output, at);
  Totals<Body> totals;
  RICCI_UNROLL
  for (auto& total : totals.items) total = Body::Reducer::none();
  if (exists) add_part(body, at, part, member, totals);
  if constexpr (along<Body>) merge_lanes(totals[0], lesser(group, warp_size));

  // The threads that still have a share of one total are `spacing` apart.
  const int spacing = along<Body> ? warp_size : groups;
  const int sharer = along<Body> ? (member % warp_size == 0 ? member / warp_size : group) : member;
  for (int half = (along<Body> ? group / warp_size : group) / 2; half > 0; half /= 2) {
    auto* const shared = shared_memory<Totals<Body>>(Body::threads);
    if (sharer >= half && sharer < 2 * half) shared[thread] = totals;
    sync_block();  // each thread's total, before an earlier thread of its group reads it
    RICCI_UNROLL
    for (int lane = 0; lane < width; ++lane) {
      if (sharer < half) totals[lane].merge(shared[thread + half * spacing][lane]);
    }
  }
  if (!exists || member != 0) return;
  RICCI_UNROLL
  for (int lane = 0; lane < width; ++lane) {
    const auto own = moved<Body::lane_dim>(at, lane);
    if (parts == 1) body.template store<1>(own, {body.finish(own, totals[lane].result())});
    if (parts > 1)
      static_cast<typename Body::Reducer*>(body.schedule.partials)[i64{output + lane} * parts + part] = totals[lane];
  }
}

/// A warp for each output.
template <class Body>
RICCI_FN void finish(const Body& body) {
  using Index = typename Body::Index;
  const Index output = Index(block_number()) * (Body::threads / warp_size) + warp_number();
  if (output >= count_points<0, Body::outer_rank>(body)) return;
  const auto* const partials =
      static_cast<const typename Body::Reducer*>(body.schedule.partials) + output * body.schedule.parts;
  auto total = Body::Reducer::none();
  constexpr int in_flight = 8;
  for (int first = lane_number(); first < body.schedule.parts; first += in_flight * warp_size) {
    typename Body::Reducer parts[in_flight];
    RICCI_UNROLL
    for (int k = 0; k < in_flight; ++k)
      parts[k] = partials[lesser(first + k * warp_size, int(body.schedule.parts) - 1)];
    RICCI_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      if (first + k * warp_size < body.schedule.parts) total.merge(parts[k]);
    }
  }
  merge_lanes(total, warp_size);
  typename Body::Point at{};
  locate<0, Body::outer_rank>(body, output, at);
  if (lane_number() == 0) body.template store<1>(at, {body.finish(at, total.result())});
}

}  // namespace ricci::kernel::reduce
