#pragma once

#include "kernels/common/types.hpp"

namespace ricci::kernel {

#ifdef __AVX512F__
inline constexpr int square = 16;
#else
inline constexpr int square = 8;
#endif
static_assert(widest_square % square == 0);

/// A square of `Side` elements each way, whose rows each fit in a register.
template <class Element, int Side>
struct Block {
  typedef Element Vector
      __attribute__((vector_size(sizeof(Element) * Side)));  // NOLINT(modernize-use-using): g++ needs this

  /// Interleaves one half of each.
  template <int Half, int... K>
  RICCI_FN static Vector zip(Vector a, Vector b) {
    if constexpr (sizeof...(K) < Side) {
      return zip<Half, K..., sizeof...(K) / 2 + sizeof...(K) % 2 * Side + Half * Side / 2>(a, b);
    } else {
#ifdef __clang__
      return __builtin_shufflevector(a, b, K...);
#else
      return __builtin_shuffle(a, b, Vector{K...});
#endif
    }
  }

  template <class Row>
  RICCI_FN void read_transposed(Row row, int top, int left) {
#pragma GCC unroll 16
    for (int k = 0; k < Side; ++k) __builtin_memcpy(&rows[k], &row(top + k)[left], sizeof(Vector));
      // Each round of interleaving moves one bit from the row's number to the column's.
#pragma GCC unroll 4
    for (int round = 1; round < Side; round *= 2) {
      Vector next[Side];
#pragma GCC unroll 8
      for (int k = 0; k < Side / 2; ++k) {
        next[2 * k] = zip<0>(rows[k], rows[k + Side / 2]);
        next[2 * k + 1] = zip<1>(rows[k], rows[k + Side / 2]);
      }
#pragma GCC unroll 16
      for (int k = 0; k < Side; ++k) rows[k] = next[k];
    }
  }

  template <class Row>
  RICCI_FN void write(Row row, int top, int left) const {
#pragma GCC unroll 16
    for (int k = 0; k < Side; ++k) __builtin_memcpy(&row(top + k)[left], &rows[k], sizeof(Vector));
  }

  Vector rows[Side];
};

template <class Element, int Side, class Row>
RICCI_FN void transpose_in_blocks(Row row) {
  Block<Element, Side> upper;
  Block<Element, Side> lower;
#pragma GCC unroll 1
  for (int corner = 0; corner < square; corner += Side) {
    upper.read_transposed(row, corner, corner);
    upper.write(row, corner, corner);
  }
  if constexpr (Side < square) {
    upper.read_transposed(row, 0, Side);
    lower.read_transposed(row, Side, 0);
    upper.write(row, Side, 0);
    lower.write(row, 0, Side);
  }
}

/// Transposes, in place, the square whose `k`th row is the pack `row(k)`.
template <class Row>
RICCI_FN void transpose(Row row) {
  if constexpr (sizeof(row(0)[0]) == 1) {
    transpose_in_blocks<u8, square>(row);
  } else if constexpr (sizeof(row(0)[0]) == 2) {
    transpose_in_blocks<u16, square>(row);
  } else if constexpr (sizeof(row(0)[0]) == 4) {
    transpose_in_blocks<u32, square>(row);
  } else if constexpr (sizeof(row(0)[0]) == 8) {
    transpose_in_blocks<u64, square / 2>(row);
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
