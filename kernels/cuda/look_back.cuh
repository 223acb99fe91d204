#pragma once

#include "kernels/cuda/warp.cuh"

// How the tiles of a single-pass scan learn the values that enter them, after Merrill and Garland, "Single-pass
// Parallel Prefix Scan with Decoupled Look-back" (2016). Here a tile finds the nearest finished tile, and applies the
// later tiles' summaries to its value strictly in order. Every route to a value then does the same arithmetic, so the
// bits do not depend on timing.

namespace ricci::kernel {

/// What a tile has published for one row: nothing, its summary, or its value as a constant summary. Every word has the
/// stage in its two lowest bits, so no fence is needed: a reader that finds one stage in all has a whole summary. The
/// bits that the stage displaces are gathered in further words.
template <class Run>
class TileStatus {
 public:
  RICCI_FN void publish(const Run& run) {
    Lanes<u64, 2 * pairs> words{};
    memcpy(&words, &run, sizeof run);
    RICCI_UNROLL
    for (int k = 0; k < payload; ++k) words[payload + k / 31] |= (words[k] & 3) << (2 + k % 31 * 2);
    const u64 stage = run.is_constant() ? 2 : 1;
    RICCI_UNROLL
    for (int k = 0; k < pairs; ++k)
      store_pair(pairs_ + k, {(words[2 * k] & ~3ULL) | stage, (words[2 * k + 1] & ~3ULL) | stage});
  }

  /// Waits until there is something to read.
  RICCI_FN Run read() const {
    Lanes<u64, 2 * pairs> words;
    for (;; relax()) {
      u32 stages = 3;
      RICCI_UNROLL
      for (int k = 0; k < pairs; ++k) {
        const Pack<u64, 2> pair = load_pair(pairs_ + k);
        words[2 * k] = pair[0];
        words[2 * k + 1] = pair[1];
        stages &= u32(pair[0] & pair[1]);
      }
      if (stages != 0) break;
    }
    RICCI_UNROLL
    for (int k = 0; k < payload; ++k) words[k] = (words[k] & ~3ULL) | (words[payload + k / 31] >> (2 + k % 31 * 2) & 3);
    Run run;
    memcpy(&run, &words, sizeof run);
    return run;
  }

 private:
  static constexpr int payload = (sizeof(Run) + 7) / 8;
  static constexpr int pairs = (payload + (payload + 30) / 31 + 1) / 2;

  Pack<u64, 2> pairs_[pairs];
};

/// The threads of one row of a tile, as they look back.
template <class Run>
struct LookBack {
  const TileStatus<Run>* own;  ///< those of earlier tiles lie before it
  int earlier;                 ///< how many there are; the first is constant
  int width;                   ///< of the window
  int member;
  Run* window;  ///< shared
  int* nearest;

  /// The value that leaves the tile before. Every thread of the block must call this; a row's first member gets the
  /// result. `*nearest` starts as `width`.
  RICCI_FN auto entering(bool row_exists) const {
    for (bool looking = row_exists;;) {
      if (looking && member < lesser(width, earlier)) {
        const Run run = own[-1 - member].read();
        window[member] = run;
        if (run.is_constant()) atomic_min(nearest, member);
      }
      sync_block();  // the window, before the first member reads it
      looking = looking && *nearest == width;
      if (!sync_any(looking)) break;  // those reads of `nearest`, before another look
    }
    decltype(window->apply({})) value{};
    if (member == 0 && row_exists) {
      // Batches are read before they are used, so that only the arithmetic is serial.
      constexpr int batch = sizeof(Run) <= 32 ? 8 : sizeof(Run) <= 64 ? 2 : 1;
      int k = *nearest;
      for (; batch > 1 && k >= batch - 1; k -= batch) {
        Run runs[batch];
        RICCI_UNROLL
        for (int n = 0; n < batch; ++n) runs[n] = window[k - n];
        RICCI_UNROLL
        for (int n = 0; n < batch; ++n) value = runs[n].apply(value);
      }
      RICCI_NO_UNROLL
      for (; k >= 0; --k) value = window[k].apply(value);
    }
    return value;
  }
};

}  // namespace ricci::kernel
