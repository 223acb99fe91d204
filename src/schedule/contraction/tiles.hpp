#pragma once

#include <limits>

#include "lower/nest.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// What the size of a contraction's tiles follows from.
struct Pairing {
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
  std::int64_t total_bytes = 0;                                        ///< of the state of one reducer
  std::int64_t cost = 0;                                               ///< roughly, the instructions for one pair
  bool is_in_order = false;                                            ///< along the depth
  std::int64_t most_depth = std::numeric_limits<std::int64_t>::max();  ///< in one part
  bool is_copied = false;  ///< its factors reach the tensor cores through no registers
};

struct TileGrid {
  std::int64_t height;  ///< of a tile
  std::int64_t width;
  std::int64_t parts;
  std::int64_t shared_bytes;
};

[[nodiscard]] std::int64_t side_bytes(const Routine& routine, std::size_t side);
[[nodiscard]] std::int64_t tile_count(const Pairing& pairing, bool nested, std::int64_t height, std::int64_t width);

/// Chooses the sizes of a tile that has factors.
[[nodiscard]] TileGrid tiles_of_products(const PlanBuilder& builder, Nest& nest, skeletons::Tile& tile,
                                         const Pairing& pairing);

/// For a nest that is arranged, and whose functions are complete: see kernels/common/tile.hpp. It chooses the
/// tile's sizes.
void schedule_tiles(PlanBuilder& builder, Nest& nest, skeletons::Tile tile, const Pairing& pairing,
                    std::string_view purpose);

}  // namespace ricci
