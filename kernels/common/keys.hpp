#pragma once

#include "kernels/common/types.hpp"

// Items as unsigned integers with the same order, in which zeros of both signs are equal and NaN comes last.

namespace ricci::kernel::keys {

template <class T>
using Key = Wrapping<T>;

/// The key of a real zero. The next `zero_room` keys belong to no other item.
template <Real T>
inline constexpr auto zero = Key<T>(sizeof(T) == 4 ? 0x7F800000 : 0x7FF0000000000000);
inline constexpr u32 zero_room = 1U << 23;

template <class T>
inline constexpr Key<T> top_bit = Key<T>{1} << (8 * sizeof(Key<T>) - 1);

/// `a if condition else b`, which a CPU's compiler cannot make a branch of: signs are as hard to predict as anything.
template <class K>
RICCI_FN K blend(bool condition, K a, K b) {
#ifdef RICCI_LANES
  return b ^ ((a ^ b) & -K(condition));
#else
  return condition ? a : b;
#endif
}

/// `tag`, which is below `zero_room`, is added to the key of a real zero.
template <class T>
RICCI_FN Key<T> key_of(T item, u32 tag = 0) {
  if constexpr (Real<T>) {
    const auto bits = bit_cast<Key<T>>(item);
    const Key<T> magnitude = lesser(bits & ~top_bit<T>, zero<T> + 1);
    const Key<T> positive = magnitude == 0 ? zero<T> + tag : magnitude + ~top_bit<T>;
    return blend(item < 0, zero<T> - magnitude, positive);
  } else {
    return Key<T>(item) - Key<T>(lowest<T>());
  }
}

/// 1 for a real with a minus sign.
template <class T>
RICCI_FN u32 sign_of(T item) {
  if constexpr (Real<T>) return u32(bit_cast<Key<T>>(item) / top_bit<T>);
  return 0;
}

/// The low bit of a zero's tag is its sign. A NaN comes back as the plain quiet one.
template <class T>
RICCI_FN T item_of(Key<T> key) {
  if constexpr (Real<T>) {
    const Key<T> magnitude = key - ~top_bit<T>;
    const Key<T> positive = blend(magnitude > zero<T>, zero<T> | zero<T> >> 1, magnitude);
    const Key<T> rest = blend(key < zero<T>, (zero<T> - key) | top_bit<T>, (key & 1) * top_bit<T>);
    return bit_cast<T>(blend(key >= top_bit<T>, positive, rest));
  } else {
    return T(key + Key<T>(lowest<T>()));
  }
}

}  // namespace ricci::kernel::keys
