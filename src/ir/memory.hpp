#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ricci/view.hpp"

namespace ricci {

/// The addresses `[begin, end)` between a view's first and last bytes.
struct Footprint {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  [[nodiscard]] bool meets(const Footprint& other) const { return begin < other.end && other.begin < end; }
};

[[nodiscard]] inline std::span<const std::int64_t> shape_of(const View& view) {
  return {view.extents.data(), static_cast<std::size_t>(view.rank)};
}
[[nodiscard]] inline std::span<const std::int64_t> strides_of(const View& view) {
  return {view.strides.data(), static_cast<std::size_t>(view.rank)};
}
[[nodiscard]] bool is_empty(const View& view);
[[nodiscard]] Footprint footprint_of(const View& view);
[[nodiscard]] std::vector<std::int64_t> dense_strides(std::span<const std::int64_t> shape);
[[nodiscard]] View dense_view(void* data, DType type, std::span<const std::int64_t> shape, Device device);

/// Whether two views have the same elements at the same subscripts.
[[nodiscard]] bool is_same_view(const View& a, const View& b);

/// Whether two views, or two elements of one, share a byte. Exact, except that a search that grows too long says yes.
[[nodiscard]] bool overlap(const View& a, const View& b);
[[nodiscard]] bool overlaps_itself(const View& view);

}  // namespace ricci
