#include "lower/nest.hpp"

#include <cmath>

namespace ricci {
namespace {

/// Whether nearly every iteration runs it.
bool is_main(const Function& function) { return function.role <= Role::step; }

bool is_compiled_in(std::int64_t value) { return value >= -1 && value <= 1; }

}  // namespace

std::int64_t cost_of(const Function& function) {
  std::int64_t cost = 0;
  for (const Instruction& instruction : function.body) {
    const bool calls =
        instruction.code == Code::foreign || instruction.code == Code::random ||
        (instruction.code == Code::apply && facts_of(static_cast<Op>(instruction.detail)).rule == Rule::floating);
    const std::int64_t simple = instruction.code == Code::staged ? 0 : 1;
    cost += instruction.code == Code::repeat ? budget::loop_cost : calls ? budget::call_cost : simple;
  }
  return cost;
}

void Nest::reset() {
  routine = {};
  gathers_ = false;
  calls_.clear();
  fours_axis_.reset();
  axes_.clear();
  dims_.clear();
  places_.clear();
  arguments_.clear();
  notes_.clear();
}

std::size_t Nest::add_axis(std::int64_t count, bool inner, int group) {
  axes_.push_back({count, inner, false, 0, 0, axes_.size(), group});
  return axes_.size() - 1;
}

void Nest::begin(Role role, DType type) { routine.functions.push_back({role, type, {}}); }

Reg Nest::emit(Code code, DType type, std::vector<Reg> operands, std::int64_t detail) {
  std::vector<Instruction>& body = routine.functions.back().body;
  body.push_back({code, type, std::move(operands), detail, {}});
  return static_cast<Reg>(body.size() - 1);
}

Reg Nest::literal(const Scalar& value, DType type) {
  const Reg reg = emit(Code::literal, type);
  write_element(last().bits.data(), type, value);
  return reg;
}

Reg Nest::size(std::int64_t value) {
  return is_compiled_in(value) ? literal(value, DType::int64)
                               : parameter(add_parameter({}, KernelArgument::constant(value)));
}

Reg Nest::coordinate(std::size_t axis) {
  if (axes_[axis].count == 1) return size(0);
  axes_[axis].named = true;
  return emit(Code::coordinate, DType::int64, {}, static_cast<std::int64_t>(axis));
}

Reg Nest::read(std::int64_t access) {
  const Role role = routine.functions.back().role;
  if (takes_inputs(role) &&
      (role >= Role::step || std::cmp_less(access, budget::fetched_accesses + routine.sinks.stores.size())))
    routine.accesses[access].fetched = true;
  return emit(Code::access, computed(type_at(places_[access])), {}, access);
}

std::int64_t Nest::add_parameter(Parameter parameter, KernelArgument argument) {
  routine.parameters.push_back(parameter);
  arguments_.push_back(argument);
  if (!parameter.is_pointer && parameter.type == DType::complex128)
    arguments_.push_back({argument.base, argument.position + 1});
  return static_cast<std::int64_t>(routine.parameters.size()) - 1;
}

std::int64_t Nest::add_access(Place place) {
  const DType type = type_at(place);
  const std::int64_t element_bytes = bytes_of(plan_.buffers[place.buffer].type);
  KernelArgument address = KernelArgument::address(place.buffer, place.offset * element_bytes);
  for (std::int64_t& step : place.strides) step /= bytes_of(type) / element_bytes;
  for (std::size_t level = 0; level < place.per_step.size(); ++level) {
    place.per_step[level] /= bytes_of(type) / element_bytes;
    address.per_step[level] = place.per_step[level] * bytes_of(type);
  }
  routine.accesses.push_back({add_parameter({type, true}, address), {}, false, false});
  places_.push_back(place);
  // Indices with no axis of their own leave spare strides, which are 0.
  for (std::size_t axis = 0; axis < std::min(place.strides.size(), axes_.size()); ++axis)
    note_stride(axis, static_cast<double>(place.strides[axis]) * bytes_of(type));
  return static_cast<std::int64_t>(places_.size()) - 1;
}

std::int64_t Nest::add_store(const Place& place, bool keeps_nans) {
  const std::int64_t access = add_access(place);
  routine.accesses[access].output = true;
  routine.sinks.stores.push_back({access, computed(type_at(place)), keeps_nans});
  return access;
}

std::int64_t Nest::add_item_store(const Place& place) {
  const std::int64_t access = add_access(place);
  routine.accesses[access].output = routine.accesses[access].at_items = true;
  return access;
}

void Nest::note_stride(std::size_t axis, double bytes) {
  axes_[axis].lines += std::min(std::abs(bytes), double{hardware::line_bytes});
  axes_[axis].distance += std::abs(bytes);
}

std::int64_t Nest::stride(const Place& place, const Axis& axis) {
  return axis.origin && *axis.origin < place.strides.size() ? place.strides[*axis.origin] : 0;
}

bool Nest::can_merge(const Axis& outer, const Axis& inner) const {
  return outer.inner == inner.inner && outer.group == inner.group && !outer.named && !inner.named &&
         all_of(places_,
                [&](const Place& place) { return stride(place, outer) == stride(place, inner) * inner.count; });
}

void Nest::arrange(bool ordered) {
  std::vector<Axis> sorted = axes_;
  std::erase_if(sorted, [](const Axis& axis) { return axis.count == 1; });
  const auto cost = [&](const Axis& axis) {
    // On a tie, the target's contiguous axis wins: scattered writes cost more than scattered reads.
    const bool writes_densely = !routine.sinks.stores.empty() && std::abs(stride(target(), axis)) == 1;
    return std::tuple(axis.lines, !writes_densely, axis.distance);
  };
  std::stable_sort(sorted.begin(), sorted.end(), [&](const Axis& a, const Axis& b) {
    if (fours_axis_ && (a.origin == fours_axis_) != (b.origin == fours_axis_)) return b.origin == fours_axis_;
    if (a.group != b.group) return a.group < b.group;
    return a.inner != b.inner ? b.inner : !(a.inner && ordered) && cost(b) < cost(a);
  });
  for (const Axis& axis : sorted) {
    const bool merges = !dims_.empty() && can_merge(dims_.back(), axis);
    const std::int64_t count = merges ? dims_.back().count * axis.count : axis.count;
    if (merges) dims_.pop_back();
    dims_.push_back(axis);
    dims_.back().count = count;
  }
  const auto is_inner = [](const Axis& axis) { return axis.inner; };
  if (any_of(axes_, is_inner) && !any_of(dims_, is_inner)) dims_.push_back({1, true, false, 0, 0, std::nullopt});
  if (dims_.empty()) dims_.emplace_back();

  Traversal& traversal = routine.traversal;
  traversal.rank = static_cast<int>(dims_.size());
  traversal.outer_rank = traversal.rank - static_cast<int>(std::count_if(dims_.begin(), dims_.end(), is_inner));
  traversal.lane_dim = traversal.outer_rank - 1;
  if (traversal.outer_rank == 0 ||
      (traversal.has_inner() && (fours_axis_ || dims_.back().lines <= dims_[traversal.lane_dim].lines)))
    put_lanes_on_inner();

  renumber_coordinates([&](std::size_t axis) {
    return std::find_if(dims_.begin(), dims_.end(), [&](const Axis& dim) { return dim.origin == axis; }) -
           dims_.begin();
  });
}

void Nest::renumber_coordinates(const std::function<std::int64_t(std::size_t)>& renumbered) {
  for (Function& function : routine.functions) {
    for (Instruction& instruction : function.body) {
      if (instruction.code == Code::coordinate) instruction.detail = renumbered(instruction.detail);
    }
  }
}

int Nest::first_dim(int group) const {
  return static_cast<int>(
      std::count_if(dims_.begin(), dims_.end(), [&](const Axis& dim) { return dim.group < group; }));
}

std::int64_t Nest::count_of(bool inner) const {
  std::vector<std::int64_t> counts;
  for (const Axis& dim : dims_) counts.push_back(dim.inner == inner ? dim.count : 1);
  return saturating_product(counts);
}

std::int64_t Nest::point_count() const {
  std::vector<std::int64_t> counts;
  for (const Axis& axis : axes_) counts.push_back(axis.count);
  return saturating_product(counts);
}

std::int64_t Nest::outer_count() const { return count_of(false); }
std::int64_t Nest::inner_count() const { return count_of(true); }

std::int64_t Nest::instruction_count() const {
  std::size_t count = 0;
  for (const Function& function : routine.functions) count += is_main(function) ? function.body.size() : 0;
  return static_cast<std::int64_t>(count);
}

std::int64_t Nest::weight() const {
  std::int64_t cost = 0;
  for (const Function& function : routine.functions) cost += is_main(function) ? cost_of(function) : 0;
  return ceil_div(cost + 1, budget::weight_cost);
}

bool Nest::has_loops() const {
  return any_of(routine.functions, [](const Function& function) {
    return takes_inputs(function.role) &&
           any_of(function.body, [](const Instruction& instruction) { return instruction.code == Code::repeat; });
  });
}

bool Nest::reads_anywhere() const {
  return any_of(routine.functions, [](const Function& function) {
    return is_main(function) && any_of(function.body, [](const Instruction& one) { return one.code == Code::load; });
  });
}

void Nest::vectorize(std::int64_t packs, std::int64_t most_lanes) {
  Traversal& traversal = routine.traversal;
  const Tuning& tuning = request_.tuning;
  if (fours_axis_) traversal.lanes = 4;
  if (has_loops() || instruction_count() > tuning.packed_instructions) return;
  const Axis& along = dims_[traversal.lane_dim];
  std::int64_t widest = 0;
  bool strided = false;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    const std::int64_t step = stride(places_[k], along);
    if (step != 0 && !routine.accesses[k].summed)
      widest = std::max<std::int64_t>(widest, bytes_of(type_at(places_[k])));
    strided =
        strided || places_[k].carrier || (!is_compiled_in(step) && !(routine.accesses[k].staged && !lanes_are_inner()));
  }
  const std::int64_t lanes = widest == 0 ? 1
                                         : std::clamp<std::int64_t>(hardware::pack_bytes / widest,
                                                                    widest == hardware::pack_bytes ? 1 : 2, most_lanes);
  // A short row that is not whole packs would leave most of its lanes to the slow path.
  if (!fours_axis_ && !strided &&
      (dims_.size() == 1 || along.count % lanes == 0 || along.count >= tuning.packed_row * lanes))
    traversal.lanes = static_cast<int>(lanes);
  const std::int64_t wanted = traversal.lanes == 1 ? 2 * packs : packs;
  traversal.packs = static_cast<int>(std::clamp<std::int64_t>(tuning.flight_bytes / pack_bytes(), 1, wanted));
}

std::int64_t Nest::pack_count(std::int64_t count) const {
  return count / lane_extent() * ceil_div(lane_extent(), routine.traversal.lanes);
}

std::int64_t Nest::pack_bytes() const {
  const std::int64_t lanes = routine.traversal.lanes;
  std::int64_t fetched = 0;
  const std::int64_t stored = std::max<std::int64_t>(1, lanes * routine.sinks.stored_bytes());
  std::int64_t alignment = std::min(stored, hardware::pack_bytes);
  for (std::size_t k = 0; k < places_.size(); ++k) {
    if (!routine.accesses[k].fetched) continue;
    const std::int64_t bytes = lanes * bytes_of(computed(type_at(places_[k])));
    const std::int64_t own = std::min(bytes, hardware::pack_bytes);
    fetched = ceil_div(fetched, own) * own + bytes;
    alignment = std::max(alignment, own);
  }
  return ceil_div(std::max(fetched, stored), alignment) * alignment;
}

int Nest::aligned_lanes(bool at_best) const {
  std::vector<Place> moved;
  std::int64_t widest = 2;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    if (!routine.accesses[k].fetched && !(routine.accesses[k].output && lanes_are_inner())) continue;
    if (!lanes_are_inner() && stride(places_[k], dims_[routine.traversal.lane_dim]) != 1) return 1;
    moved.push_back(places_[k]);
    widest = std::max<std::int64_t>(widest, bytes_of(type_at(places_[k])));
  }
  int lanes = has_loops() || instruction_count() > request_.tuning.step_instructions
                  ? 1
                  : static_cast<int>(hardware::pack_bytes / widest);
  const auto fits = [&](const Place& place) { return is_aligned(place, lanes, at_best); };
  while (lanes > 1 && !(all_of(moved, fits) && (lanes_are_inner() || lane_extent() % lanes == 0))) lanes /= 2;
  return lanes;
}

bool Nest::is_aligned(const Place& place, int lanes, bool at_best) const {
  if (place.carrier) return lanes == 1;
  const Buffer& buffer = plan_.buffers[place.buffer];
  const Axis& along = dims_[routine.traversal.lane_dim];
  return is_aligned_along(place, along, lanes,
                          (at_best ? 0 : buffer.misalignment) - shift_ * stride(place, along) * bytes_of(buffer.type));
}

/// `start` is added, in bytes, to the place's own offset.
bool Nest::is_aligned_along(const Place& place, const Axis& along, int lanes, std::int64_t start) const {
  const std::int64_t bytes = bytes_of(type_at(place));
  const std::int64_t width = std::min(lanes * bytes, hardware::pack_bytes);
  const std::int64_t step = stride(place, along);
  const std::int64_t lowest = place.offset + (step < 0 ? 1 - lanes : 0);
  return request_.target.is_gpu() && !place.carrier && lanes > 1 && std::abs(step) == 1 &&
         (start + lowest * bytes) % width == 0 &&
         all_of(place.per_step, [&](std::int64_t own) { return own * bytes % width == 0; }) &&
         all_of(dims_, [&](const Axis& dim) { return &dim == &along || stride(place, dim) * bytes % width == 0; });
}

bool Nest::fits_32_bits(std::int64_t tasks) const {
  // With room to spare for a thread's position beyond the end.
  constexpr std::int64_t limit = std::int64_t{1} << 30;
  const std::array counts = {outer_count(), inner_count()};
  // A tile's skeleton counts no outputs and items together.
  const bool fits = routine.as<skeletons::Tile>() || routine.as<skeletons::Chain>()
                        ? std::max(counts[0], counts[1]) < limit
                        : saturating_product(counts) < limit;
  // A map's stacks are padded, so it may have more threads than points.
  const bool threads_fit = !routine.as<skeletons::Map>() || tasks <= limit / routine.traversal.threads;
  return fits && threads_fit && all_of(places_, [&](const Place& place) {
           std::int64_t reach = 0;
           for (const Axis& dim : dims_) reach += std::abs(stride(place, dim)) * (dim.count - 1);
           return reach < limit;
         });
}

std::vector<AccessPattern> Nest::patterns() const {
  std::vector<AccessPattern> all;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    const Place& place = places_[k];
    if (place.carrier) continue;
    AccessPattern& pattern =
        all.emplace_back(AccessPattern{place.buffer, place.offset, {}, {}, place.per_step, routine.accesses[k].output});
    for (const Axis& dim : dims_) {
      pattern.extents.push_back(dim.count);
      pattern.strides.push_back(stride(place, dim));
    }
  }
  return all;
}

Launch Nest::launch(std::span<const KernelArgument> schedule, std::int64_t tasks) {
  routine.traversal.narrow = request_.target.is_gpu() && request_.tuning.wide == 0 && fits_32_bits(tasks);
  if (point_count() >= request_.tuning.special_work / (std::ssize(places_) + 1)) share_records();
  if (!routine.foreign.empty()) routine.cpp = request_.options.cpp;
  for (std::size_t k = 0; k < places_.size(); ++k) {
    AffineAccess& access = routine.accesses[k];
    const Place& place = places_[k];
    routine.traversal.widens = routine.traversal.widens || (access.fetched && is_half(type_at(place)));
    access.aligned = is_aligned(place, routine.traversal.lanes);
    access.aligned_across = access.staged && routine.as<skeletons::Map>() &&
                            is_aligned_along(place, dims_[dims_.size() - 2], routine.traversal.packs,
                                             plan_.buffers[place.buffer].misalignment);
    if (!access.shifts.empty()) {
      access.strides = std::find_if(routine.accesses.begin(), routine.accesses.end(), [&](const AffineAccess& base) {
                         return base.pointer == access.pointer;
                       })->strides;
      continue;
    }
    for (const Axis& dim : dims_) {
      const std::int64_t step = stride(place, dim);
      const bool is_fixed = is_compiled_in(step) || (place.is_record && &dim == &dims_[routine.traversal.lane_dim]);
      access.strides.push_back(is_fixed ? Stride{step, false}
                                        : Stride{add_parameter({}, KernelArgument::constant(step)), true});
    }
  }
  Launch result;
  result.cost = estimate(schedule);
  if (!request_.target.is_gpu() && (routine.as<skeletons::Map>() || routine.as<skeletons::SerialRows>()))
    result.patterns = patterns();
  result.arguments.assign(schedule.begin(), schedule.end());
  for (const Axis& dim : dims_) result.arguments.push_back(KernelArgument::constant(dim.count));
  result.arguments.insert(result.arguments.end(), arguments_.begin(), arguments_.end());
  result.arguments.insert(result.arguments.end(), {{}, {KernelArgument::Base::call_number}, {}});
  result.routine = std::move(routine);
  result.tasks = tasks;
  return result;
}

}  // namespace ricci
