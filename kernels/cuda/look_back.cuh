#pragma once

#include "kernels/cuda/warp.cuh"

// How the tiles of a single-pass scan learn the values that enter them, after Merrill and Garland, "Single-pass
// Parallel Prefix Scan with Decoupled Look-back" (2016). Here a tile finds the nearest finished tile, and applies the
// later tiles' summaries to its value strictly in order. Every route to a value then does the same arithmetic, so the
// bits do not depend on timing.

namespace ricci::kernel {

/// What a tile has published. Each 64-bit word holds 32 bits of the summary and the stage, so no fence is needed: a
/// reader that finds one stage in every word has a whole summary.
template <class Run>
struct TileStatus {
  enum Stage : u32 { nothing, summary, finished };
  using Payload = Lanes<typename Run::Wide, 2>;
  static constexpr int pairs = sizeof(Payload) / 8;

  Pack<u64, 2> words[pairs];

  RICCI_FN void publish(const Run& run) {
    const Words<Payload> parts = to_words(Payload{run.scale, run.shift});
    const u64 stage = u64{run.live ? summary : finished} << 32;
    RICCI_UNROLL
    for (int k = 0; k < pairs; ++k) store_pair(words + k, {stage | parts[2 * k], stage | parts[2 * k + 1]});
  }

  RICCI_FN u32 read(Payload& payload) const {
    Pack<u64, 2> seen[pairs];
    RICCI_UNROLL
    for (int k = 0; k < pairs; ++k) seen[k] = load_pair(words + k);
    Words<Payload> parts;
    auto stage = u32(seen[0][0] >> 32);
    RICCI_UNROLL
    for (int k = 0; k < 2 * pairs; ++k) {
      parts[k] = u32(seen[k / 2][k % 2]);
      if (u32(seen[k / 2][k % 2] >> 32) != stage) stage = nothing;
    }
    payload = from_words<Payload>(parts);
    return stage;
  }
};

/// How many tiles one look covers.
inline constexpr int look_back_window = 128;

/// The value that leaves tile `tile - 1`. Every thread of one warp must call this, and each gets the result.
/// The first tile always finishes without looking back, as it starts a row.
template <class Run>
RICCI_FN typename Run::Wide look_back(const TileStatus<Run>* statuses, int tile,
                                      typename TileStatus<Run>::Payload* window) {
  using Status = TileStatus<Run>;
  constexpr int rounds = look_back_window / warp_size;
  for (;; relax()) {
    typename Status::Payload payloads[rounds];
    u32 stages[rounds];
    RICCI_UNROLL
    for (int round = 0; round < rounds; ++round) {
      const int earlier = tile - 1 - (round * warp_size + lane_number());
      stages[round] = statuses[earlier < 0 ? 0 : earlier].read(payloads[round]);
    }
    int nearest = look_back_window;
    int gap = look_back_window;
    RICCI_UNROLL
    for (int round = rounds - 1; round >= 0; --round) {
      if (const u32 done = ballot(stages[round] == Status::finished)) nearest = round * warp_size + lowest_bit(done);
      if (const u32 silent = ballot(stages[round] == Status::nothing)) gap = round * warp_size + lowest_bit(silent);
    }
    if (nearest >= gap) continue;

    RICCI_UNROLL
    for (int round = 0; round < rounds; ++round) window[round * warp_size + lane_number()] = payloads[round];
    sync_warp();  // each lane's part of the window, before all read it
    typename Run::Wide value = window[nearest][1];
    for (int k = nearest - 1; k >= 0; --k) value = Run{window[k][0], window[k][1], true}.apply(value);
    return value;
  }
}

}  // namespace ricci::kernel
