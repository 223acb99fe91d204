#pragma once

#include "kernels/common/memory.hpp"
#include "kernels/common/points.hpp"

namespace ricci::kernel {

/// Takes steps `[begin, end)` of a row in one thread, which needs nothing of the others. It reads a batch of inputs
/// while it works on the batch before. `begin` starts a pack, and the row's first `head` steps need `Body::edge`.
template <class Body, class Index = typename Body::Index>
RICCI_FN void walk_alone(const Body& body, const typename Body::Point& row, Index begin, Index end, Index head,
                         typename Body::template State<1>& state, bool stores = true) {
  constexpr int time = Body::rank - 1;
  constexpr int lanes = Body::lanes;
  using Inputs = typename Body::template Inputs<lanes>;
  constexpr int packs = Body::packs;
  constexpr int batch = packs * lanes;
  const auto put = [&](Index step, const auto& out, auto width) {
    Body::each_output([&](auto access) {
      write_lanes<decltype(width)::number, decltype(access)::step,
                  (decltype(width)::number > 1 && decltype(access)::aligned)>(
          access.address(body, moved<time>(row, step)), access.stride(body), decltype(width)::number, access.of(out));
    });
  };
  body.recall(moved<time>(row, begin), state, 0);
  const Index last = lesser(end, Index(body.extent[time]) - 1) - batch;  // at which a steady batch can start
  RICCI_NO_UNROLL
  for (Index step = begin; step < end; ++step) {
    if (step >= head && step % lanes == 0 && step <= last) {
      Inputs next[packs];
      const auto read = [&](Index first) {
        RICCI_UNROLL
        for (int k = 0; k < packs; ++k) next[k] = body.template fetch<lanes>(moved<time>(row, first + k * lanes));
      };
      RICCI_NO_UNROLL
      for (read(step); step <= last; step += batch) {
        Inputs in[packs];
        RICCI_UNROLL
        for (int k = 0; k < packs; ++k) in[k] = next[k];
        if (step + batch <= last) read(step + batch);
        body.prefetch(moved<time>(row, lesser(step + 8 * batch, last)));
        typename Body::template Outputs<lanes> out[packs]{};
        RICCI_UNROLL
        for (int k = 0; k < packs; ++k) {
          RICCI_UNROLL
          for (int lane = 0; lane < lanes; ++lane)
            body.step(moved<time>(row, step + k * lanes + lane), in[k], lane, state, 0, out[k]);
        }
        RICCI_UNROLL
        for (int k = 0; k < packs; ++k) {
          if (stores) put(step + k * lanes, out[k], Phase<lanes>{});
        }
      }
      if (step == end) break;
    }
    const auto at = moved<time>(row, step);
    typename Body::template Outputs<1> out{};
    body.edge(at, body.template fetch<1>(at), 0, state, 0, out);
    if (stores) put(step, out, Phase<1>{});
  }
}

}  // namespace ricci::kernel
