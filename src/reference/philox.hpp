#pragma once

#include <array>
#include <cstdint>

namespace ricci {

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).
[[nodiscard]] inline std::array<std::uint32_t, 4> philox(std::uint64_t seed, std::array<std::uint32_t, 4> block) {
  const auto low = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
  for (std::uint64_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * block[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * block[2];
    block = {low((second >> 32) ^ block[1] ^ (seed + round * 0x9E3779B9)), low(second),
             low((first >> 32) ^ block[3] ^ ((seed >> 32) + round * 0xBB67AE85)), low(first)};
  }
  return block;
}

}  // namespace ricci
