#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ricci/view.hpp"

namespace ricci {

/// In the order in which kinds promote.
enum class Kind : std::uint8_t { boolean, integer, real, complex };

inline constexpr int dtype_count = static_cast<int>(DType::complex128) + 1;

[[nodiscard]] Kind kind_of(DType type);
[[nodiscard]] int bytes_of(DType type);
[[nodiscard]] std::string_view name_of(DType type);
[[nodiscard]] std::optional<DType> dtype_named(std::string_view name);
/// Of two types with one size, such as the halves, the first.
[[nodiscard]] std::optional<DType> find_dtype(Kind kind, bool is_unsigned_integer, std::int64_t bytes);

[[nodiscard]] inline bool is_integer(DType type) { return kind_of(type) == Kind::integer; }
[[nodiscard]] inline bool is_inexact(DType type) { return kind_of(type) >= Kind::real; }
[[nodiscard]] inline bool is_unsigned(DType type) { return type >= DType::uint8 && type <= DType::uint64; }
[[nodiscard]] inline bool is_half(DType type) { return type == DType::float16 || type == DType::bfloat16; }

/// The type that values of `type` are computed in: float32 for the half types.
[[nodiscard]] inline DType computed(DType type) { return is_half(type) ? DType::float32 : type; }
/// The type of a complex number's parts; any other type itself.
[[nodiscard]] DType component_of(DType type);
/// The 64-bit type of a kind.
[[nodiscard]] DType widest(Kind kind);
/// The common type of two arrays, as in NumPy 2. float16 and bfloat16 meet in float32.
[[nodiscard]] DType promote(DType a, DType b);

}  // namespace ricci
