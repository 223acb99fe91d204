#pragma once

#include "kernels/common/types.hpp"

namespace ricci::kernel {

RICCI_FN f32 widen(bf16 value) { return bit_cast<f32>(u32{value.bits} << 16); }

#ifndef RICCI_HAS_BFLOAT16
RICCI_FN bf16 to_bfloat16(f32 value) {
  const u32 bits = bit_cast<u32>(value);
  // With masks, as g++ moves nothing out of a loop past a choice.
  const u32 nan = -u32(value != value);
  return {static_cast<u16>(((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 & ~nan) | (nan & 0x7FFF))};
}
#endif

#ifndef RICCI_HAS_FLOAT16
RICCI_FN f32 widen(f16 value) {
  const u32 shifted = (value.bits & 0x7FFFU) << 13;
  // A subnormal is the difference of two normal numbers, which does not depend on how the processor treats subnormals.
  const f32 subnormal = bit_cast<f32>(shifted + (113U << 23)) - 0x1p-14F;
  const u32 normal = shifted + (shifted >= 31U << 23 ? 224U << 23 : 112U << 23);
  return bit_cast<f32>((shifted < 1U << 23 ? bit_cast<u32>(subnormal) : normal) | (value.bits & 0x8000U) << 16);
}

RICCI_FN f16 to_float16(f32 value) {
  const u32 bits = bit_cast<u32>(value) & 0x7FFFFFFF;
  // Adding a half makes the processor round to the unit of a subnormal.
  const u32 subnormal = bit_cast<u32>(bit_cast<f32>(bits) + 0.5F) - bit_cast<u32>(0.5F);
  const u32 normal = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  const u32 finite = bits < 113U << 23 ? subnormal : lesser(normal, 0x7C00U);
  return {static_cast<u16>((bits > 0x7F800000 ? 0x7FFF : finite) | (bit_cast<u32>(value) >> 16 & 0x8000))};
}
#endif

/// A boolean in memory may be any byte.
template <class T>
using Stored = If<is_same<T, bool>, u8, T>;

template <class T>
RICCI_FN Computed<T> from_stored(Stored<T> value) {
  if constexpr (Half<T>) {
    return widen(value);
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
RICCI_FN Stored<T> to_stored(Computed<T> value) {
  if constexpr (is_same<T, f16>) {
    return to_float16(value);
  } else if constexpr (is_same<T, bf16>) {
    return to_bfloat16(value);
  } else {
    return value;
  }
}

template <class T>
RICCI_FN Computed<T> read(const T* address) {
  return from_stored<T>(*reinterpret_cast<const Stored<T>*>(address));
}

template <class T>
RICCI_FN void write(T* address, Computed<T> value) {
  *reinterpret_cast<Stored<T>*>(address) = to_stored<T>(value);
}

// Neighbouring elements of a tuple go through memory as the bits of one wider `Carrier`.

template <class T, class Carrier>
RICCI_FN Computed<T> unpack(Carrier bits, int k) {
  return from_stored<T>(bit_cast<Lanes<Stored<T>, sizeof(Carrier) / sizeof(T)>>(bits)[k]);
}

template <class Carrier, class T, class... Values>
RICCI_FN Carrier pack(Values... values) {
  return bit_cast<Carrier>(Lanes<Stored<T>, sizeof...(Values)>{to_stored<T>(values)...});
}

/// This lane's element of an aligned pack, at `column` of its row, or 0 if it is not `inside` the array. With no
/// branch, and an address that is plainly the same for each, the lanes' reads become one.
template <int N, class T, class Index>
RICCI_FN Computed<T> read_in_pack(const T* array, i64 row, bool inside, Index column, int lane) {
  const i64 first = row + (column - lane);
  const auto pack = load_unchanging(reinterpret_cast<const Pack<Stored<T>, N>*>(array + (inside ? first : 0)));
  return inside ? from_stored<T>(pack[lane]) : Computed<T>{};
}

/// The step between lanes is not known until the kernel runs.
inline constexpr int any_step = 2;

/// The first `count` lanes, `step` apart. `Aligned` promises a whole pack's alignment, and for several lanes, a step of
/// 1 or -1.
template <int N, int Step, bool Aligned, class T, class Index>
RICCI_FN Pack<Computed<T>, N> read_lanes(const T* first, Index step, int count) {
  Pack<Computed<T>, N> lanes;
  if (Aligned && count == N) {
    const auto pack = load_pack(reinterpret_cast<const Pack<Stored<T>, N>*>(Step > 0 ? first : first - (N - 1)));
    RICCI_UNROLL
    for (int k = 0; k < N; ++k) lanes[k] = from_stored<T>(pack[Step > 0 ? k : N - 1 - k]);
  } else {
    RICCI_UNROLL
    for (int k = 0; k < N; ++k)
      lanes[k] = k < count ? read(first + k * (Step == any_step ? step : Index{Step})) : Computed<T>{};
  }
  return lanes;
}

template <int N, int Step, bool Aligned, class T, class Index>
RICCI_FN void write_lanes(T* first, Index step, int count, const Pack<Computed<T>, N>& lanes) {
  if (Aligned && count == N) {
    Pack<Stored<T>, N> pack;
    RICCI_UNROLL
    for (int k = 0; k < N; ++k) pack[Step > 0 ? k : N - 1 - k] = to_stored<T>(lanes[k]);
    store_pack(reinterpret_cast<Pack<Stored<T>, N>*>(Step > 0 ? first : first - (N - 1)), pack);
  } else {
    RICCI_UNROLL
    for (int k = 0; k < N; ++k) {
      if (k < count) write(first + k * (Step == any_step ? step : Index{Step}), lanes[k]);
    }
  }
}

/// The same, but a NaN does not replace a NaN. A half that is read and written back would lose that one's bits.
template <int N, int Step, bool Aligned, class T, class Index>
RICCI_FN void update_lanes(T* first, Index step, int count, const Pack<Computed<T>, N>& lanes) {
  const auto is_nan = [](Computed<T> value) { return value != value; };  // NOLINT(misc-redundant-expression)
  bool has_nan = false;
  RICCI_UNROLL
  for (int k = 0; k < N; ++k) has_nan |= is_nan(lanes[k]);
  if (!has_nan) return write_lanes<N, Step, Aligned>(first, step, count, lanes);
  RICCI_UNROLL
  for (int k = 0; k < N; ++k) {
    T* const address = first + k * step;
    if (k < count && !(is_nan(lanes[k]) && is_nan(read(address)))) write(address, lanes[k]);
  }
}

}  // namespace ricci::kernel
