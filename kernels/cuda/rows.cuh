#pragma once

#include "kernels/cuda/packs.cuh"
#include "kernels/cuda/warp.cuh"

// A group of `Body::group` threads makes several passes over a row. Each phase reduces, and later ones can use its
// result. The last gives the target's elements: a row of them with `Body::fills_rows`, and otherwise one.
// With `Body::holds_row`, the row is whole packs that fit the group's registers, where the staged accesses stay. A
// longer row is read again, from the cache.
// With `Body::sums_columns`, a group takes several rows, and has a part of some sums across them. Those stay in its
// registers if the row does.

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

/// `sum_up(k, at, values)` gets the last pass's values for each of a thread's packs, and its number if the row is held.
template <class Body, class SumUp>
RICCI_FN void take_row(const Body& body, typename Body::Index number, SumUp sum_up) {
  using Index = typename Body::Index;
  constexpr int outer = Body::outer_rank;
  constexpr int last = Body::rank - 1;
  constexpr int group = Body::group;
  const int member = thread_number() % group;
  const Index end = number < count_points<0, outer>(body) ? Index(body.schedule.packs) : 0;
  typename Body::Point row{};
  locate<0, outer>(body, end > 0 ? number : 0, row);

  typename Body::template Inputs<Body::lanes> held[Body::packs];
  int own_pack = 0;
  const auto for_each_held = [&](auto use) {
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) {
      own_pack = k;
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
    sum_up(own_pack, at, values);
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

/// Calls `move(sum, address)` for each sum's place in this part.
template <class Body, class Move>
RICCI_FN void in_part(const Body& body, typename Body::Index part, const typename Body::Point& at, Move move) {
  const i64 first = i64{part} * count_points<Body::outer_rank, Body::rank>(body);
  Body::each_sum([&](auto sum) { move(sum, sum.address(body, at) + first); });
}

template <class Body>
RICCI_FN void take_part(const Body& body, typename Body::Index part) {
  using Index = typename Body::Index;
  using Point = typename Body::Point;
  constexpr int outer = Body::outer_rank;
  constexpr int lanes = Body::lanes;
  const auto for_each_pack = [&](Index first, int count, auto use) {
    RICCI_UNROLL
    for (int k = 0; k < count; ++k) {
      const Index pack = first + thread_number() % Body::group + k * Body::group;
      Point at{};
      locate_pack<outer, Body::rank>(body, pack, at);
      if (pack < Index(body.schedule.packs)) use(k, at);
    }
  };
  const auto store = [&]<int N>(const Point& at, const typename Body::template Sums<N>& sums, int count) {
    in_part(body, part, at, [&](auto sum, auto* address) {
      write_lanes<N, decltype(sum)::step, Body::holds_row&& decltype(sum)::aligned>(address, sum.stride(body), count,
                                                                                    sum.of(sums));
    });
  };

  typename Body::template Sums<lanes> held[Body::packs]{};
  for (Index first = 0; !Body::holds_row && first < Index(body.schedule.packs); first += Body::group)
    for_each_pack(first, 1, [&](int /*k*/, const Point& at) { store(at, held[0], pack_length<Body::rank>(body, at)); });
  const auto sum_up = [&]<int N>(int k, const Point& at, const Pack<typename Body::Value, N>& values) {
    if constexpr (Body::holds_row) {
      RICCI_UNROLL
      for (int lane = 0; lane < N; ++lane) Body::add_to(held[k], lane, values[lane]);
    } else {
      typename Body::template Sums<N> sums;
      in_part(body, part, at, [&](auto sum, const auto* address) {
        sum.of(sums) = read_lanes<N, decltype(sum)::step, false>(address, sum.stride(body), N);
      });
      RICCI_UNROLL
      for (int lane = 0; lane < N; ++lane) Body::add_to(sums, lane, values[lane]);
      store(at, sums, N);
    }
  };
  // All of a block's groups take as many turns, since they wait for each other.
  const Index rows = count_points<0, outer>(body);
  const auto parts = Index(body.schedule.parts);
  for (Index first = 0; first < rows; first += parts) {
    take_row(body, first + part, sum_up);
    if constexpr (Body::group > warp_size) sync_block();  // the reads of its totals, before the next row's replace them
  }
  if constexpr (Body::holds_row)
    for_each_pack(0, Body::packs, [&](int k, const Point& at) { store(at, held[k], lanes); });
}

template <class Body>
RICCI_FN void run(const Body& body) {
  const auto number =
      typename Body::Index(block_number()) * (Body::threads / Body::group) + thread_number() / Body::group;
  if constexpr (Body::sums_columns) {
    take_part(body, number);
  } else {
    take_row(body, number, [](int /*k*/, const auto& /*at*/, const auto& /*values*/) {});
  }
}

}  // namespace ricci::kernel::rows
