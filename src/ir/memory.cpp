#include "ir/memory.hpp"

#include <map>
#include <numeric>

#include "ir/containers.hpp"
#include "ir/dtype.hpp"

namespace ricci {
namespace {

/// By stride, largest first: how many times it can be taken.
using Strides = std::map<std::int64_t, std::int64_t, std::greater<>>;

/// Whether some choice of how often to take each stride from `first` on gives a sum within `[low, high]`.
bool reaches(const Strides& strides, Strides::const_iterator first, std::int64_t low, std::int64_t high, int& budget) {
  if (first == strides.end()) return low <= 0 && 0 <= high;
  std::int64_t rest = 0;
  std::int64_t divisor = first->first;
  for (auto next = std::next(first); next != strides.end(); ++next) {
    rest += next->first * next->second;
    divisor = std::gcd(divisor, next->first);
  }
  if (high < 0 || high / divisor * divisor < low) return false;
  const auto [stride, most] = *first;
  for (std::int64_t times = std::max<std::int64_t>(0, (low - rest + stride - 1) / stride);
       times <= std::min(most, high / stride); ++times) {
    if (--budget < 0 || reaches(strides, std::next(first), low - times * stride, high - times * stride, budget))
      return true;
  }
  return false;
}

bool reaches(const Strides& strides, std::int64_t low, std::int64_t high) {
  int budget = 100'000;
  return reaches(strides, strides.begin(), low, high, budget);
}

}  // namespace

bool is_empty(const View& view) { return contains(shape_of(view), 0); }

Footprint footprint_of(const View& view) {
  if (is_empty(view)) return {};
  const std::uintptr_t bytes = bytes_of(view.type);
  const auto start = reinterpret_cast<std::uintptr_t>(view.data);
  Footprint footprint{start, start + bytes};
  for (int axis = 0; axis < view.rank; ++axis) {
    (view.strides[axis] < 0 ? footprint.begin : footprint.end) += bytes * view.strides[axis] * (view.extents[axis] - 1);
  }
  return footprint;
}

std::vector<std::int64_t> dense_strides(std::span<const std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size());
  std::uint64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= std::max<std::int64_t>(shape[axis], 1)) {
    strides[axis] = static_cast<std::int64_t>(stride);
  }
  return strides;
}

View dense_view(void* data, DType type, std::span<const std::int64_t> shape, Device device) {
  View view{data, type, static_cast<int>(shape.size()), {}, {}, device, true};
  const std::vector<std::int64_t> strides = dense_strides(shape);
  std::copy(shape.begin(), shape.end(), view.extents.begin());
  std::copy(strides.begin(), strides.end(), view.strides.begin());
  return view;
}

bool is_same_view(const View& a, const View& b) {
  bool same = a.data == b.data && a.type == b.type && a.rank == b.rank;
  for (int axis = 0; same && axis < a.rank; ++axis) {
    same = a.extents[axis] == b.extents[axis] && (a.extents[axis] == 1 || a.strides[axis] == b.strides[axis]);
  }
  return same;
}

bool overlap(const View& a, const View& b) {
  if (!footprint_of(a).meets(footprint_of(b))) return false;
  // Walk up from the first element of one and down from the last of the other, until they meet.
  Strides strides;
  for (const View* view : {&a, &b}) {
    for (int axis = 0; axis < view->rank; ++axis) {
      if (view->extents[axis] > 1 && view->strides[axis] != 0) {
        strides[std::abs(view->strides[axis]) * bytes_of(view->type)] += view->extents[axis] - 1;
      }
    }
  }
  const auto gap = static_cast<std::int64_t>(footprint_of(b).end - footprint_of(a).begin);
  return reaches(strides, gap - bytes_of(a.type) - bytes_of(b.type) + 1, gap - 1);
}

bool overlaps_itself(const View& view) {
  if (is_empty(view)) return false;
  // Two elements first differ on some axis, by one or more; on each later axis they differ either way.
  Strides later;
  std::int64_t later_span = 0;
  for (int axis = view.rank; axis-- > 0;) {
    const std::int64_t stride = std::abs(view.strides[axis]);
    const std::int64_t steps = view.extents[axis] - 1;
    if (steps == 0) continue;
    if (stride == 0) return true;
    Strides strides = later;
    strides[stride] += steps - 1;
    if (reaches(strides, later_span - stride, later_span - stride)) return true;
    later[stride] += 2 * steps;
    later_span += stride * steps;
  }
  return false;
}

}  // namespace ricci
