#pragma once

#include "kernels/common/memory.hpp"
#include "kernels/cuda/warp.cuh"

// The warp's matrix instructions, from compute capability 8.0. Every thread of the warp must call them.
//
// An instruction multiplies 16 rows by 8 columns over 32 bytes of depth. Lane `4 * g + t` holds:
//
//   of the rows      four words: at byte `4 * t` of rows `g` and `g + 8`, and then the same 16 bytes on
//   of the columns   two words: at byte `4 * t` of column `g`, and 16 bytes on
//   of the totals    columns `2 * t` and `2 * t + 1` of row `g`, and then of row `g + 8`
//
// The emulator has a model of each.

namespace ricci::kernel {

#ifndef RICCI_EMULATED
/// A tf32 is a float32 whose 13 lowest bits are ignored.
enum class Factors { f16, bf16, tf32, i8 };

/// Four matrices of 8 rows by 16 bytes, from shared memory. Lane `8 * m + r` gives the address of row `r` of matrix
/// `m`. Lane `4 * g + t` gets word `t` of row `g` of each; or with `Transposed`, half `g` of rows `2 * t` and the next.
template <bool Transposed>
RICCI_FN void load_matrices(u32 (&words)[4], const void* row) {
  const auto shared = u32(__cvta_generic_to_shared(row));
#define RICCI_LOAD(how)                                                                  \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])          \
               : "r"(shared)                                                             \
               : "memory")
  if constexpr (Transposed) {
    RICCI_LOAD(".trans");
  } else {
    RICCI_LOAD("");
  }
#undef RICCI_LOAD
}

/// Adds to the totals. Float ones are cut short, and not rounded.
template <Factors Kind, class Total>
RICCI_FN void multiply_matrices(Total (&totals)[4], const u32 (&rows)[4], u32 first, u32 second) {
#define RICCI_MULTIPLY(shape, types, held)                                          \
  asm volatile("mma.sync.aligned." shape ".row.col." types                          \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "                    \
               "{%0, %1, %2, %3};"                                                  \
               : held(totals[0]), held(totals[1]), held(totals[2]), held(totals[3]) \
               : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(first), "r"(second))
  if constexpr (Kind == Factors::f16) {
    RICCI_MULTIPLY("m16n8k16", "f32.f16.f16.f32", "+f");
  } else if constexpr (Kind == Factors::bf16) {
    RICCI_MULTIPLY("m16n8k16", "f32.bf16.bf16.f32", "+f");
  } else if constexpr (Kind == Factors::tf32) {
    RICCI_MULTIPLY("m16n8k8", "f32.tf32.tf32.f32", "+f");
  } else {
    RICCI_MULTIPLY("m16n8k32", "s32.s8.s8.s32", "+r");
  }
#undef RICCI_MULTIPLY
}

/// Two values, rounded to a half type, as one word.
template <class Half>
RICCI_FN u32 pair_of(f32 low, f32 high) {
  u32 pair;
  if constexpr (is_same<Half, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}
#else
template <class Half>
RICCI_FN u32 pair_of(f32 low, f32 high) {
  return to_stored<Half>(low).bits | u32{to_stored<Half>(high).bits} << 16;
}
#endif

template <class Element>
inline constexpr Factors factors_of = is_same<Element, f16>    ? Factors::f16
                                      : is_same<Element, bf16> ? Factors::bf16
                                      : is_same<Element, f32>  ? Factors::tf32
                                                               : Factors::i8;

/// The nearest tf32. A NaN may become a zero, which `rest_of` then makes up for.
RICCI_FN u32 nearest_tf32(u32 bits) { return (bits + 0x1000) & ~0x1FFFU; }

/// What that has left out, so that the two have 22 bits. It is not finite unless the number and its nearest tf32 are.
RICCI_FN u32 rest_of(u32 bits) { return bit_cast<u32>(bit_cast<f32>(bits) - bit_cast<f32>(nearest_tf32(bits))); }

/// Bits that are cut short to the nearest tf32. Infinities and NaN stay so.
RICCI_FN u32 ready_for_tf32(u32 bits) {
  return bit_cast<u32>(RICCI_FMA(fmaf, bit_cast<f32>(bits & 0xFF800000), 0x1p-11F, bit_cast<f32>(bits)));
}

#ifndef RICCI_EMULATED
/// As `multiply_matrices`, where each word is one element.
RICCI_FN void multiply_doubles(f64 (&totals)[4], const f64 (&rows)[4], f64 first, f64 second) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+d"(totals[0]), "+d"(totals[1]), "+d"(totals[2]), "+d"(totals[3])
      : "d"(rows[0]), "d"(rows[1]), "d"(rows[2]), "d"(rows[3]), "d"(first), "d"(second));
#else
  RICCI_UNROLL
  for (int k = 0; k < 4; ++k) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(totals[k % 2 * 2]), "+d"(totals[k % 2 * 2 + 1])
                 : "d"(rows[k]), "d"(k < 2 ? first : second));
  }
#endif
}

/// The same for bytes, of which one side's or both are unsigned.
template <bool RowsAreSigned, bool ColumnsAreSigned>
RICCI_FN void multiply_bytes(i32 (&totals)[4], const u32 (&rows)[4], u32 first, u32 second) {
#define RICCI_MULTIPLY(types)                                                       \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types                       \
               ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "                \
               "{%0, %1, %2, %3};"                                                  \
               : "+r"(totals[0]), "+r"(totals[1]), "+r"(totals[2]), "+r"(totals[3]) \
               : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(first), "r"(second))
  if constexpr (RowsAreSigned) {
    RICCI_MULTIPLY("s8.u8");
  } else if constexpr (ColumnsAreSigned) {
    RICCI_MULTIPLY("u8.s8");
  } else {
    RICCI_MULTIPLY("u8.u8");
  }
#undef RICCI_MULTIPLY
}

/// The even or the odd bytes of two words.
RICCI_FN u32 alternate_bytes(u32 low, u32 high, bool odd) { return __byte_perm(low, high, odd ? 0x7531 : 0x6420); }

/// As `copy_soon` of 16 bytes; or if the source is not there, it is not read and they become zeros.
template <class T>
RICCI_FN void copy_or_clear_soon(T* to, const T* from, bool is_there) {
  const auto shared = u32(__cvta_generic_to_shared(to));
  const int bytes = is_there ? 16 : 0;
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared), "l"(from), "r"(bytes)
               : "memory");
}
#endif

/// The instruction for elements of these types.
template <class Row, class Column, class Total, class Word>
RICCI_FN void multiply_elements(Total (&totals)[4], const Word (&rows)[4], Word first, Word second) {
  if constexpr (is_same<Row, f64>) {
    multiply_doubles(totals, rows, first, second);
  } else if constexpr (is_same<Row, u8> || is_same<Column, u8>) {
    multiply_bytes<is_same<Row, i8>, is_same<Column, i8>>(totals, rows, first, second);
  } else {
    multiply_matrices<factors_of<Row>>(totals, rows, first, second);
  }
}

}  // namespace ricci::kernel
