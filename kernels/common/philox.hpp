#pragma once

#include "kernels/common/types.hpp"

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).

namespace ricci::kernel {

struct Halves {
  u32 low;
  u32 high;
};

RICCI_FN Halves wide_product(u32 a, u32 b) {
  const u64 product = u64{a} * b;
#ifdef RICCI_HAS_HALVES
  // After a shift, NVRTC would hold all that follows in 64 bits.
  const f64 both = __longlong_as_double(i64(product));
  return {u32(__double2loint(both)), u32(__double2hiint(both))};
#else
  return {u32(product), u32(product >> 32)};
#endif
}

/// The rounds are no loop, so that a compiler sees early which calls share a block.
template <u32 Round = 0>
RICCI_FN void philox_rounds(u64 key, u32& a, u32& b, u32& c, u32& d) {
  const Halves first = wide_product(0xD2511F53U, a);
  const Halves second = wide_product(0xCD9E8D57U, c);
  a = second.high ^ b ^ (u32(key) + Round * 0x9E3779B9U);
  b = second.low;
  c = first.high ^ d ^ (u32(key >> 32) + Round * 0xBB67AE85U);
  d = first.low;
  if constexpr (Round < 9) philox_rounds<Round + 1>(key, a, b, c, d);
}

/// The counter is `a`, `b`, `c` and `d`. The two low bits of `word` say which of the block's words is wanted.
RICCI_FN u32 philox_word(u64 key, u32 a, u32 b, u32 c, u32 word, u32 d) {
  philox_rounds(key, a, b, c, d);
  const u32 even = (word & 2) != 0 ? c : a;
  const u32 odd = (word & 2) != 0 ? d : b;
  return (word & 1) != 0 ? odd : even;
}

}  // namespace ricci::kernel
