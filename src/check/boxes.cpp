#include "check/boxes.hpp"

namespace ricci {

Cuboid whole_box(const std::vector<std::int64_t>& shape) {
  Cuboid box;
  for (const std::int64_t extent : shape) box.push_back({0, extent - 1});
  return box;
}

std::optional<Cuboid> box_written(const Program& program, Sizes& sizes, const std::vector<ExprId>& subscripts,
                                  const std::vector<Loop>& loops) {
  Cuboid box;
  std::set<IndexId> used;
  if (!program.are_fixed(loops)) return std::nullopt;
  for (const ExprId subscript : subscripts) {
    const auto form = sizes.affine(subscript);
    const auto side = form ? sizes.interval(*form) : std::nullopt;
    if (!side) return std::nullopt;
    std::multimap<std::uint64_t, std::int64_t> counts_by_stride;
    for (const auto& [index, coefficient] : form->coefficients) {
      const Steps steps = sizes.steps(index);
      if (steps.count == 1) continue;
      if (!used.insert(index).second) return std::nullopt;
      counts_by_stride.emplace(std::abs(coefficient * steps.step), steps.count);
    }
    std::uint64_t filled = 1;
    for (const auto& [stride, count] : counts_by_stride) {
      if (stride > filled) return std::nullopt;
      filled += stride * (count - 1);
    }
    box.push_back(*side);
  }
  return box;
}

std::vector<Cuboid> holes_in(const Cuboid& region, const std::vector<Cuboid>& boxes, std::size_t most) {
  std::vector<Cuboid> holes;
  for (std::vector<std::pair<Cuboid, std::size_t>> pending = {{region, 0}}; !pending.empty() && holes.size() < most;) {
    auto [rest, next] = std::move(pending.back());
    pending.pop_back();
    const auto misses = [&rest = rest](const Cuboid& box) {
      return !std::equal(box.begin(), box.end(), rest.begin(),
                         [](Interval a, Interval b) { return a.low <= b.high && b.low <= a.high; });
    };
    while (next < boxes.size() && misses(boxes[next])) ++next;
    if (next == boxes.size()) {
      holes.push_back(std::move(rest));
      continue;
    }
    for (std::size_t axis = 0; axis < rest.size(); ++axis) {
      const Interval side = rest[axis];
      const Interval cover = boxes[next][axis];
      for (const Interval outside : {Interval{cover.high + 1, side.high}, Interval{side.low, cover.low - 1}}) {
        rest[axis] = outside;
        if (outside.low <= outside.high) pending.emplace_back(rest, next + 1);
      }
      rest[axis] = {std::max(side.low, cover.low), std::min(side.high, cover.high)};
    }
  }
  return holes;
}

}  // namespace ricci
