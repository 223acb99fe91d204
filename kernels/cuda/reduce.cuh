#pragma once

#include "kernels/cuda/packs.cuh"
#include "kernels/cuda/warp.cuh"

// A group of threads takes one part of one output's items. Neighbouring threads are in one group if the items are
// neighbours in memory, and in neighbouring groups if the outputs are. With several parts, `finish` merges them.

namespace ricci::kernel::reduce {

struct Schedule {
  i64 group;  ///< a power of two
  i64 parts;
  i64 part_packs;
  void* partials;  ///< by output, then by part
};

template <class Body>
RICCI_FN typename Body::Reducer thread_total(const Body& body, const typename Body::Point& output, int part,
                                             int member) {
  using Index = typename Body::Index;
  constexpr int last = Body::rank - 1;
  const auto group = Index(body.schedule.group);
  const Index begin = part * Index(body.schedule.part_packs);
  const Index packs = count_points<Body::outer_rank, last>(body) * packs_per_row<Body::rank>(body);
  const Index end = lesser(begin + Index(body.schedule.part_packs), packs);
  auto total = Body::Reducer::none();
  for (Index first = begin + member; first < end; first += group * Body::packs) {
    visit_packs<Body::outer_rank, Body::rank>(
        body, output, first, group, end, [&](const auto& at, const auto& in, auto width) {
          RICCI_UNROLL
          for (int lane = 0; lane < width.value; ++lane) {
            body.run(moved<last>(at, lane), in, lane,
                     [&, lane](typename Body::Item item) { total.add(item, at[last] + lane); });
          }
        });
  }
  return total;
}

template <class Body>
RICCI_FN void run(const Body& body) {
  using Index = typename Body::Index;
  using Reducer = typename Body::Reducer;
  constexpr bool along = Body::lane_dim >= Body::outer_rank;
  const int group = int(body.schedule.group);
  const int parts = int(body.schedule.parts);
  const int groups = Body::threads / group;
  const int thread = thread_number();
  const int member = along ? thread % group : thread / groups;
  const int part = block_number() % parts;
  const Index output = Index(block_number() / parts) * groups + (along ? thread / group : thread % groups);
  const bool exists = output < count_points<0, Body::outer_rank>(body);

  typename Body::Point at{};
  locate<0, Body::outer_rank>(body, output, at);
  Reducer total = exists ? thread_total(body, at, part, member) : Reducer::none();
  if constexpr (along) merge_lanes(total, lesser(group, warp_size));

  const int spacing = along ? warp_size : groups;
  const int sharers = along ? group / warp_size : group;
  if (sharers > 1) {
    auto* const shared = shared_memory<Reducer>(Body::threads);
    shared[thread] = total;
    sync_block();  // each thread's total, before its group's first thread reads it
    for (int k = 1; member == 0 && k < sharers; ++k) total.merge(shared[thread + k * spacing]);
  }
  if (!exists || member != 0) return;
  if (parts == 1) return body.template store<1>(at, {body.finish(at, total.result())});
  static_cast<Reducer*>(body.schedule.partials)[i64{output} * parts + part] = total;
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
  for (int part = lane_number(); part < body.schedule.parts; part += warp_size) total.merge(partials[part]);
  merge_lanes(total, warp_size);
  typename Body::Point at{};
  locate<0, Body::outer_rank>(body, output, at);
  if (lane_number() == 0) body.template store<1>(at, {body.finish(at, total.result())});
}

}  // namespace ricci::kernel::reduce
