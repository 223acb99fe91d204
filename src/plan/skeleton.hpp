#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ricci {

// The hand-written loops under kernels/cpu and kernels/cuda. The name of its header and namespace; whether one thread
// takes all the inner points of an outer one, in order; and what `explain` says.
// clang-format off
#define RICCI_SKELETONS(X) \
  X(map, true, "in parallel") \
  X(transposed_map, true, "in parallel, with inputs that lie crosswise turned in the cache") \
  X(loop, true, "in parallel over its independent indices, and in order over the rest") \
  X(reduce, false, "in parallel, with the rest of the expression fused in") \
  X(rows, false, "in parallel, with every pass over a row in one kernel") \
  X(tile, false, "in parallel, in tiles that share what they read") \
  X(ragged, false, "in parallel, with more threads for longer ranges") \
  X(scatter, false, "in parallel") \
  X(owned, false, "in parallel across bins, and in order within each") \
  X(sort, false, "in parallel") \
  X(check, false, "the subscripts first") \
  X(scan, false, "in parallel, in one pass") \
  X(serial_rows, true, "in parallel across rows, and in order along each") \
  X(cooperative_loop, true, "in parallel across rows and within each step")
// clang-format on

enum class Skeleton : std::uint8_t {
#define RICCI_NAME(name, ...) name,
  RICCI_SKELETONS(RICCI_NAME)
#undef RICCI_NAME
};

struct SkeletonFacts {
  std::string_view name;
  bool is_in_order;
  std::string_view description;
};

[[nodiscard]] inline const SkeletonFacts& facts_of(Skeleton skeleton) {
#define RICCI_FACTS(name, ...) SkeletonFacts{#name, __VA_ARGS__},
  static constexpr std::array all = {RICCI_SKELETONS(RICCI_FACTS)};
#undef RICCI_FACTS
  return all[static_cast<std::size_t>(skeleton)];
}

[[nodiscard]] inline std::string_view name_of(Skeleton skeleton) { return facts_of(skeleton).name; }

}  // namespace ricci
