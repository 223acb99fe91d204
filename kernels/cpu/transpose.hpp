#pragma once

#include "kernels/common/types.hpp"

namespace ricci::kernel {

#ifdef __AVX512F__
inline constexpr int square = 16;
#define RICCI_ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define RICCI_ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#else
inline constexpr int square = 8;
#define RICCI_ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define RICCI_ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#endif
static_assert(widest_square % square == 0);

#ifdef __clang__
#define RICCI_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RICCI_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Vector{__VA_ARGS__})
#endif

/// Transposes, in place, the square whose `k`th row is the pack `row(k)`.
template <class Row>
RICCI_FN void transpose(Row row) {
  if constexpr (sizeof(row(0)[0]) == 4) {
    using Vector = u32 __attribute__((vector_size(4 * square)));
    Vector rows[square];
    for (int k = 0; k < square; ++k) __builtin_memcpy(&rows[k], &row(k), sizeof(Vector));
      // Each round of interleaving moves one bit from the row's number to the column's.
#pragma GCC unroll 4
    for (int round = 1; round < square; round *= 2) {
      Vector next[square];
#pragma GCC unroll 8
      for (int k = 0; k < square / 2; ++k) {
        next[2 * k] = RICCI_SHUFFLE(rows[k], rows[k + square / 2], RICCI_ZIP_LOW);
        next[2 * k + 1] = RICCI_SHUFFLE(rows[k], rows[k + square / 2], RICCI_ZIP_HIGH);
      }
#pragma GCC unroll 16
      for (int k = 0; k < square; ++k) rows[k] = next[k];
    }
    for (int k = 0; k < square; ++k) __builtin_memcpy(&row(k), &rows[k], sizeof(Vector));
  } else {
#pragma GCC unroll 1
    for (int i = 0; i < square; ++i) {
      for (int j = 0; j < i; ++j) {
        const auto upper = row(j)[i];
        row(j)[i] = row(i)[j];
        row(i)[j] = upper;
      }
    }
  }
}

}  // namespace ricci::kernel
