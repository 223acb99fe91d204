// What a map's skeleton can gain from how its accesses lie in memory.

#include <cmath>
#include <numeric>

#include "lower/nest.hpp"

namespace ricci {

bool Nest::turn_crosswise(std::int64_t least) {
  const auto dense_dim = [&](const Place& place) {
    return std::find_if(dims_.begin(), dims_.end(), [&](const Axis& dim) {
      return !place.carrier && stride(place, dim) == 1 && dim.count >= least;
    });
  };
  const auto along = dense_dim(target());
  if (along == dims_.end()) return false;
  std::optional<std::size_t> across;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    const auto own = dense_dim(places_[k]);
    if (!routine.accesses[k].fetched || own == dims_.end() || std::abs(stride(places_[k], *along)) <= 1) continue;
    across = across.value_or(own - dims_.begin());
    routine.accesses[k].staged = own == dims_.begin() + static_cast<std::ptrdiff_t>(*across);
  }
  if (!across) return false;

  std::vector<std::size_t> order(dims_.size());
  std::iota(order.begin(), order.end(), 0);
  for (const std::size_t dim : {*across, static_cast<std::size_t>(along - dims_.begin())}) {
    std::erase(order, dim);
    order.push_back(dim);
  }
  const std::vector<Axis> before = dims_;
  for (std::size_t k = 0; k < order.size(); ++k) dims_[k] = before[order[k]];
  renumber_coordinates([&](std::size_t dim) { return std::find(order.begin(), order.end(), dim) - order.begin(); });
  return true;
}

void Nest::stage_runs() {
  const Traversal& traversal = routine.traversal;
  if (traversal.rank > traversal.outer_rank + 1 && dims_.back().count % traversal.packs != 0) return;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    const Place& place = places_[k];
    routine.accesses[k].staged =
        routine.accesses[k].fetched && stride(place, dims_.back()) == 1 &&
        is_aligned_along(place, dims_.back(), traversal.packs, plan_.buffers[place.buffer].misalignment);
  }
}

std::optional<std::vector<int>> Nest::shifts_between(const Place& from, const Place& to) const {
  std::int64_t left = to.offset - from.offset;
  if (from.carrier || to.carrier || from.buffer != to.buffer || from.strides != to.strides ||
      from.per_step != to.per_step || std::abs(left) >> 28 != 0)
    return std::nullopt;
  std::vector<int> shifts;
  for (const Axis& dim : dims_) {
    const std::int64_t step = stride(from, dim);
    const std::int64_t shift = step == 0 ? 0 : std::llround(static_cast<double>(left) / static_cast<double>(step));
    if (std::abs(shift) > request_.tuning.shared_shift) return std::nullopt;
    left -= shift * step;
    shifts.push_back(static_cast<int>(shift));
  }
  return left == 0 ? std::optional(shifts) : std::nullopt;
}

bool Nest::share_pointers() {
  bool slides = false;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    AffineAccess& access = routine.accesses[k];
    for (std::size_t base = 0; base < k && access.shifts.empty(); ++base) {
      const auto shifts = shifts_between(places_[base], places_[k]);
      if (!shifts || !routine.accesses[base].shifts.empty()) continue;
      access.pointer = routine.accesses[base].pointer;
      access.shifts = *shifts;
      slides = slides || (dims_.size() > 1 && access.shifts[dims_.size() - 2] != 0);
    }
  }
  return slides;
}

void Nest::share_records() {
  const Axis& along = dims_[routine.traversal.lane_dim];
  for (std::size_t k = 0; k < places_.size(); ++k) {
    AffineAccess& access = routine.accesses[k];
    const Place& place = places_[k];
    const std::int64_t length = stride(place, along);
    const bool is_shared = std::ranges::count(routine.accesses, access.pointer, &AffineAccess::pointer) > 1;
    if (place.carrier || is_shared || length < 2 || length > request_.tuning.record_items) continue;
    for (std::size_t base = 0; base < k && access.shifts.empty(); ++base) {
      const Place& first = places_[base];
      if (first.carrier || first.buffer != place.buffer || first.strides != place.strides ||
          first.per_step != place.per_step || std::abs(place.offset - first.offset) >= length ||
          !routine.accesses[base].shifts.empty())
        continue;
      access.pointer = routine.accesses[base].pointer;
      access.shifts.resize(dims_.size());
      access.field = static_cast<int>(place.offset - first.offset);
      places_[base].is_record = true;
    }
  }
}

void Nest::stage_row_inputs() {
  for (std::size_t k = 0; k < places_.size(); ++k)
    routine.accesses[k].staged = routine.accesses[k].fetched && stride(places_[k], dims_.back()) == 0;
}

void Nest::find_same_lanes(std::int64_t row_lanes) {
  const int dim = routine.traversal.lane_dim;
  if (lanes_are_inner() || dims_[dim].count != row_lanes) return;
  const bool has_whole_warps = dim > 0 && dims_[dim - 1].count * row_lanes % hardware::warp_size == 0;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    const std::int64_t in_row = stride(places_[k], dims_[dim]) == 0 ? row_lanes - 1 : 0;
    const bool is_in_all_rows = has_whole_warps && stride(places_[k], dims_[dim - 1]) == 0;
    routine.accesses[k].same_lanes = static_cast<int>(in_row + (is_in_all_rows ? hardware::warp_size - row_lanes : 0));
  }
}

std::int64_t Nest::align_target() {
  const std::int64_t least = request_.tuning.aligned_row_packs * routine.traversal.lanes;
  for (shift_ = 0; shift_ < routine.traversal.lanes && lane_extent() >= least; ++shift_) {
    if (is_aligned(target(), routine.traversal.lanes)) return shift_;
  }
  return shift_ = 0;
}

}  // namespace ricci
