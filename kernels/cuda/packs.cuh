#pragma once

#include "kernels/common/points.hpp"

// A pack is `Body::lanes` neighbouring points along the last of some dimensions. The last pack of a row may be partial.

namespace ricci::kernel {

template <int To, class Body>
RICCI_FN typename Body::Index packs_per_row(const Body& body) {
  if constexpr (Body::row_length > 0 && To == Body::rank) return Body::row_length / Body::lanes;
  return (typename Body::Index(body.extent[To - 1]) + Body::lanes - 1) / Body::lanes;
}

/// Sets dimensions `[From, To)` of `at` to the first point of a pack.
template <int From, int To, class Body>
RICCI_FN void locate_pack(const Body& body, typename Body::Index pack, typename Body::Point& at) {
  using Index = typename Body::Index;
  if constexpr (To - From > 1) {
    const auto row = Index(Wrapping<Index>(pack) / Wrapping<Index>(packs_per_row<To>(body)));
    locate<From, To - 1>(body, row, at);
    pack -= row * packs_per_row<To>(body);
  }
  at[To - 1] = pack * Body::lanes;
}

/// How many points the pack at `at` has.
template <int To, class Body>
RICCI_FN int pack_length(const Body& body, const typename Body::Point& at) {
  using Index = typename Body::Index;
  return Body::lanes == 1 ? 1 : int(lesser(Index{Body::lanes}, Index(body.extent[To - 1]) - at[To - 1]));
}

template <int N>
struct Width {
  static constexpr int value = N;
};

/// Calls `use(at, inputs, width)` for packs `first`, `first + stride` and so on, at most `Body::packs` of them and none
/// from `end` on. All are fetched before any is used. Partial packs come last, a point at a time.
template <int From, int To, class Body, class Use>
RICCI_FN void visit_packs(const Body& body, const typename Body::Point& origin, typename Body::Index first,
                          typename Body::Index stride, typename Body::Index end, Use use) {
  constexpr int lanes = Body::lanes;
  typename Body::Point points[Body::packs];
  typename Body::template Inputs<lanes> inputs[Body::packs];
  bool whole[Body::packs];
  bool is_done = true;
  RICCI_UNROLL
  for (int k = 0; k < Body::packs; ++k) {
    points[k] = origin;
    locate_pack<From, To>(body, first + k * stride, points[k]);
    const bool exists = first + k * stride < end;
    whole[k] = exists && pack_length<To>(body, points[k]) == lanes && (!Body::widens || k == 0 || whole[0]);
    is_done = is_done && (whole[k] || !exists);
    if (!Body::widens && whole[k]) inputs[k] = body.template fetch<lanes>(points[k]);
  }
  if (!Body::widens || whole[0]) {
    // Under branches of their own, loads that are widened would wait for each other.
    RICCI_UNROLL
    for (int k = 0; Body::widens && k < Body::packs; ++k) {
      if (!whole[k]) points[k] = points[0];
      inputs[k] = body.template fetch<lanes>(points[k]);
    }
    RICCI_UNROLL
    for (int k = 0; k < Body::packs; ++k) {
      if (whole[k]) use(points[k], inputs[k], Width<lanes>{});
    }
  }
  if (lanes == 1 || is_done) return;
  RICCI_NO_UNROLL
  for (int k = 0; k < Body::packs && first + k * stride < end; ++k) {
    typename Body::Point at = origin;
    locate_pack<From, To>(body, first + k * stride, at);
    const int length = pack_length<To>(body, at);
    RICCI_NO_UNROLL
    for (int left = !Body::widens || whole[0] ? length % lanes : length; left > 0; --left, ++at[To - 1])
      use(at, body.template fetch<1>(at), Width<1>{});
  }
}

}  // namespace ricci::kernel
