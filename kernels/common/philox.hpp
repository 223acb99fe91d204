#pragma once

#include "kernels/common/types.hpp"

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).

namespace ricci::kernel {

/// The counter is `a`, `b`, `c` and `stream`. The two low bits of `word` say which of the block's words is wanted.
RICCI_FN u32 philox_word(u64 key, u32 a, u32 b, u32 c, u32 word, u32 stream) {
  u32 d = stream;
  RICCI_UNROLL_SHORT
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64{0xD2511F53U} * a;
    const u64 second = u64{0xCD9E8D57U} * c;
    a = u32(second >> 32) ^ b ^ (u32(key) + round * 0x9E3779B9U);
    b = u32(second);
    c = u32(first >> 32) ^ d ^ (u32(key >> 32) + round * 0xBB67AE85U);
    d = u32(first);
  }
  const u32 even = (word & 2) != 0 ? c : a;
  const u32 odd = (word & 2) != 0 ? d : b;
  return (word & 1) != 0 ? odd : even;
}

}  // namespace ricci::kernel
