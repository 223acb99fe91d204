#pragma once

#include <cstdint>
#include <string>

#include "ir/dtype.hpp"
#include "ricci/kernel.hpp"

// A value of any element type is held as a `Scalar`: uint64 as itself, every other integer as int64, and floats as the
// double that equals them.

namespace ricci {

/// The 64-bit type of the alternative that `value` holds.
[[nodiscard]] DType dtype_of(const Scalar& value);

/// `value` as a `type`. Integers wrap; floats round to nearest, or to integers truncate and saturate, with NaN giving
/// the lowest value; a half type rounds through float32.
[[nodiscard]] Scalar convert(const Scalar& value, DType type);

[[nodiscard]] std::int64_t to_int64(const Scalar& value);
[[nodiscard]] bool to_bool(const Scalar& value);

/// The least and greatest values of a real, integer or boolean type: for floats, the infinities.
[[nodiscard]] Scalar lowest(DType type);
[[nodiscard]] Scalar highest(DType type);

[[nodiscard]] Scalar read_element(const void* address, DType type);
void write_element(void* address, DType type, const Scalar& value);

/// The bits of `value`, so that NaN equals itself and -0 differs from 0.
[[nodiscard]] std::array<std::uint64_t, 2> bits_of(const Scalar& value);

/// As the language would spell it.
[[nodiscard]] std::string to_string(const Scalar& value);

}  // namespace ricci
