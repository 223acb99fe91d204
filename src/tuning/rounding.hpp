#pragma once

#include <bit>
#include <cstdint>

namespace ricci {

[[nodiscard]] inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

[[nodiscard]] inline std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

/// The nearest powers of two.
[[nodiscard]] inline std::int64_t floor_power(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(value)));
}
[[nodiscard]] inline std::int64_t ceil_power(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

/// That number `count` things.
[[nodiscard]] inline std::int64_t bits_for(std::int64_t count) {
  return std::bit_width(static_cast<std::uint64_t>(count - 1));
}

/// Terms of an offset may wrap, as long as their sum is in bounds.
inline void add_wrapping(std::int64_t& total, std::int64_t a, std::int64_t b) {
  total = static_cast<std::int64_t>(static_cast<std::uint64_t>(total) + static_cast<std::uint64_t>(a) * b);
}

}  // namespace ricci
