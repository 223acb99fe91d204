#pragma once

#include "plan/builder.hpp"

namespace ricci {

[[nodiscard]] inline DType unsigned_type_for(std::int64_t largest) {
  return largest >> 32 == 0 ? DType::uint32 : DType::uint64;
}

struct Sorted {
  ArrayId keys;
  ArrayId order;  ///< where each has come from
};

/// A stable sort of a scratch array, whose type is the one for `largest`, which must be positive.
[[nodiscard]] Sorted radix_sort(PlanBuilder& builder, ArrayId keys, std::int64_t largest);

}  // namespace ricci
