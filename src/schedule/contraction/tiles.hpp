#pragma once

#include "lower/nest.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// What the size of a contraction's tiles follows from.
struct Pairing {
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
  std::int64_t total_bytes = 0;  ///< of the state of one reducer
  std::int64_t cost = 0;         ///< roughly, the instructions for one pair
  bool is_in_order = false;      ///< along the depth
};

/// For a nest that is arranged, and whose functions are complete: see kernels/common/tile.hpp. It chooses the
/// tile's sizes.
void schedule_tiles(PlanBuilder& builder, Nest& nest, skeletons::Tile tile, const Pairing& pairing,
                    std::string_view purpose);

}  // namespace ricci
