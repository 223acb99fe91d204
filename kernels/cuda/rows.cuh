#pragma once

#include "kernels/cuda/packs.cuh"
#include "kernels/cuda/warp.cuh"

// A group of `Body::group` threads makes several passes over a row. Each phase reduces, and later ones can use its
// result. The last gives the target's elements: a row of them with `Body::fills_rows`, and otherwise one.
// With `Body::holds_row`, the row is whole packs that fit the group's registers, where the staged accesses stay. A
// longer row is read again, from the cache.

namespace ricci::kernel::rows {

using Schedule = GpuSchedule;

/// Every thread of the block must call this, and each gets its group's total.
template <class Body, class Reducer>
RICCI_FN Reducer group_total(Reducer total, int phase) {
  constexpr int width = Body::group < warp_size ? Body::group : warp_size;
  constexpr int warps = Body::group / warp_size;
  merge_lanes(total, width);
  if constexpr (warps > 1) {
    static_assert(sizeof(Reducer) <= Body::pass_bytes);
    constexpr int bytes = warp_size * Body::pass_bytes;
    auto* const shared = reinterpret_cast<Reducer*>(shared_memory<u8>((phase + 1) * bytes) + phase * bytes);
    if (lane_number() == 0) shared[warp_number()] = total;
    sync_block();  // each warp's total, before the others of its group read it
    total = shared[warp_number() / warps * warps + lane_number() % warps];
    merge_lanes(total, warps);
  }
  return shuffle(total, lane_number() / width * width);
}

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  constexpr int outer = Body::outer_rank;
  constexpr int last = Body::rank - 1;
  constexpr int group = Body::group;
  const int member = thread_number() % group;
  const Index number = Index(block_number()) * (Body::threads / group) + thread_number() / group;
  const Index end = number < count_points<0, outer>(body) ? Index(body.schedule.packs) : 0;
  typename Body::Point row{};
  locate<0, outer>(body, number, row);

  typename Body::template Inputs<Body::lanes> held[Body::packs];
  const auto for_each_held = [&](auto use) {
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) {
      auto at = row;
      locate_pack<outer, Body::rank>(body, member + k * group, at);
      if (member + k * group < end) use(at, body.template fetch<Body::lanes>(at), held[k]);
    }
  };
  if constexpr (Body::holds_row) for_each_held([](const auto& /*at*/, const auto& in, auto& kept) { kept = in; });
  const auto for_each_pack = [&](auto use) {
    if constexpr (Body::holds_row) {
      for_each_held([&](const auto& at, auto in, const auto& kept) {
        Body::each_staged([&]<class Access>(Access) { Access::of(in) = Access::of(kept); });
        use(at, in, Width<Body::lanes>{});
      });
    } else {
      for (Index first = member; first < end; first += group * Body::packs)
        visit_packs<outer, Body::rank>(body, row, first, group, end, use);
    }
  };

  typename Body::template Side0<1> totals{};
  Body::each_phase([&](auto phase) {
    body.derive(phase, row, totals, totals);
    auto total = Body::none(phase);
    for_each_pack([&](const auto& at, const auto& in, auto width) {
      RICCI_UNROLL
      for (int lane = 0; lane < width.value; ++lane) {
        body.pass(phase, in_lane<last, Body>(at, lane), in, lane, totals,
                  [&, lane](auto... item) { total.add(item..., at[last] + lane); });
      }
    });
    Body::total_of(phase, totals) = group_total<Body>(total, phase.number).result();
  });
  body.derive(typename Body::LastPhase{}, row, totals, totals);
  const auto put = [&](const auto& at, const auto& in, auto width) {
    Pack<typename Body::Value, decltype(width)::value> values;
    RICCI_UNROLL
    for (int lane = 0; lane < width.value; ++lane) {
      body.pass(typename Body::LastPhase{}, in_lane<last, Body>(at, lane), in, lane, totals,
                [&, lane](auto... value) { values[lane] = {value...}; });
    }
    body.store(at, values);
  };
  if constexpr (Body::fills_rows) {
    for_each_pack(put);
    if constexpr (Body::concludes) {
      if (member == 0 && end > 0) body.conclude(row, totals);
    }
  } else if (member == 0 && end > 0) {
    put(row, body.template fetch<1>(row), Width<1>{});
  }
}

}  // namespace ricci::kernel::rows
