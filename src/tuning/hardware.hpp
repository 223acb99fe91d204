#pragma once

#include <cstdint>

// Facts of every processor that ricci runs on. They are not choices: see tuning.hpp for those.

namespace ricci::hardware {

inline constexpr std::int64_t warp_size = 32;
inline constexpr std::int64_t block_threads = 1024;           ///< at most
inline constexpr std::int64_t multiprocessor_threads = 2048;  ///< the same
inline constexpr std::int64_t reserved_shared_bytes = 1024;   ///< that the driver takes from each block
inline constexpr std::int64_t pack_bytes = 16;                ///< of a GPU's widest access
inline constexpr std::int64_t line_bytes = 64;                ///< of a CPU's cache
inline constexpr std::int64_t vector_lanes = 16;              ///< of float32, in a CPU's widest vector
/// Beyond this, adding 1 to a float32 does nothing.
inline constexpr std::int64_t float32_integers = 1 << 24;

}  // namespace ricci::hardware
