#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "plan/plan.hpp"
#include "tuning/rounding.hpp"

namespace ricci {

/// Roughly, its instructions.
[[nodiscard]] std::int64_t cost_of(const Function& function);

/// An element at each point of a nest. All in elements.
struct Place {
  BufferId buffer{};
  std::int64_t offset = 0;
  std::vector<std::int64_t> strides;  ///< by axis; missing ones are 0
  PerStep per_step{};
  std::optional<DType> carrier{};  ///< holds the bits of several neighbours, which are then one element
  bool is_record = false;          ///< other accesses are fields beside it
};

/// Builds one launch. First add axes, and functions that read places; then `arrange` turns the axes into dimensions;
/// then the caller fills in the routine's traversal, and `launch` makes the arguments.
class Nest {
 public:
  Nest(const Request& request, const Plan& plan) : request_(request), plan_(plan) {}

  /// Forgets all that was added.
  void reset();

  /// Outer axes run in parallel. Inner ones are reduced, or run in order. Groups stay apart, in order.
  std::size_t add_axis(std::int64_t count, bool inner, int group = 0);

  /// The lanes will be aligned fours along this axis, which stays a dimension by itself.
  void set_fours_axis(std::size_t axis) {
    fours_axis_ = axis;
    axes_[axis].named = true;
  }

  void begin(Role role, DType type = DType::int64);
  Reg emit(Code code, DType type, std::vector<Reg> operands = {}, std::int64_t detail = 0);
  Reg literal(const Scalar& value, DType type);
  Reg apply(Op op, Reg a, Reg b) { return emit(Code::apply, result_of(op, type_of(a)), {a, b}, static_cast<int>(op)); }
  Reg apply(Op op, Reg a) { return emit(Code::apply, result_of(op, type_of(a)), {a}, static_cast<int>(op)); }
  Reg convert(Reg a, DType to) {
    return type_of(a) == to ? a : emit(Code::convert, computed(to), {a}, static_cast<int>(to));
  }
  /// 0, 1 and -1 are compiled in. Any other value is an argument, so that it can change without a new kernel.
  Reg size(std::int64_t value);
  Reg parameter(std::int64_t number) { return emit(Code::parameter, routine.parameters[number].type, {}, number); }
  Reg coordinate(std::size_t axis);
  Reg read(std::int64_t access);
  Instruction& last() { return routine.functions.back().body.back(); }
  [[nodiscard]] DType type_of(Reg reg) const {
    return routine.functions.back().body[static_cast<std::size_t>(reg)].type;
  }

  /// What the launch's `Cost` should know of one instruction of the function being built.
  struct Note {
    std::optional<double> count;  ///< of a loop's iterations on average, or of the distinct elements of a load
    bool is_guess = false;
    std::optional<Obstacle> obstacle{};  ///< why a loop is one
  };
  Note& note(Reg instruction) { return notes_[{routine.functions.size() - 1, instruction}]; }
  /// Where a function does not run once for each point, or for each outer point, as its role suggests.
  void note_calls(std::size_t function, double count) { calls_[function] = count; }

  std::int64_t add_parameter(Parameter parameter, KernelArgument argument);
  std::int64_t add_access(Place place);
  [[nodiscard]] std::size_t access_count() const { return places_.size(); }
  /// Returns its access. The first store is the target, which the lanes are laid out for.
  std::int64_t add_store(const Place& place, bool keeps_nans = false);
  /// The same for an element that a reduction stores beside each item.
  std::int64_t add_item_store(const Place& place);
  /// Records that an access moves this far in memory with each step along an axis.
  void note_stride(std::size_t axis, double bytes);

  /// Orders the axes by how far they move in memory, except inner ones if `ordered`, and merges neighbours.
  /// The lanes go along the last outer or the last inner dimension, whichever moves less.
  void arrange(bool ordered);
  void put_lanes_on_inner() { routine.traversal.lane_dim = routine.traversal.rank - 1; }
  [[nodiscard]] bool lanes_are_inner() const { return routine.traversal.lane_dim >= routine.traversal.outer_rank; }
  /// Of the axes so far.
  [[nodiscard]] std::int64_t point_count() const;
  [[nodiscard]] std::int64_t outer_count() const;
  [[nodiscard]] std::int64_t inner_count() const;
  [[nodiscard]] std::int64_t lane_extent() const { return dims_[routine.traversal.lane_dim].count; }
  [[nodiscard]] std::int64_t extent(int dim) const { return dims_[dim].count; }
  /// Of the dimension before the last.
  [[nodiscard]] std::int64_t cross_extent() const { return dims_[dims_.size() - 2].count; }
  /// How many dimensions earlier groups have.
  [[nodiscard]] int first_dim(int group) const;
  /// The axis of the lanes' dimension, or the innermost of its axes.
  [[nodiscard]] std::optional<std::size_t> lane_axis() const { return dims_[routine.traversal.lane_dim].origin; }
  /// Gives each GPU thread vector accesses where accesses allow them, and up to `packs` in flight where code stays
  /// small.
  void vectorize(std::int64_t packs, std::int64_t most_lanes = 8);
  /// How many accesses of the routine's lanes cover `count` points, which are whole rows along the lanes.
  [[nodiscard]] std::int64_t pack_count(std::int64_t count) const;
  /// The bytes of what the skeleton fetches for the routine's lanes, or of what it stores if that is more.
  [[nodiscard]] std::int64_t pack_bytes() const;
  /// The most lanes for which every access that the skeleton moves has vector accesses. With `at_best`, as if every
  /// buffer's address were aligned.
  [[nodiscard]] int aligned_lanes(bool at_best) const;
  [[nodiscard]] bool has_loops() const;
  /// Whether it reads single elements that data choose.
  [[nodiscard]] bool gathers() const { return gathers_; }
  /// The same for any that are not at an affine place.
  [[nodiscard]] bool reads_anywhere() const;
  void note_gather() { gathers_ = true; }
  /// The cost of one iteration, over `budget::weight_cost`.
  [[nodiscard]] std::int64_t weight() const;
  [[nodiscard]] bool is_light() const { return weight() < request_.tuning.light_weight; }

  /// If the target and some inputs are dense along different dimensions, each `least` long, makes those the last two,
  /// and marks the inputs as staged.
  bool turn_crosswise(std::int64_t least);
  /// Marks the inputs as staged of which a thread can read `packs` items, from a multiple of that, as aligned vectors.
  void stage_runs();
  /// Marks the inputs as staged that are the same for all inner points.
  void stage_row_inputs();
  /// Writes accesses that are a few points apart as shifts of one, so that a compiler sees which loads are the same.
  /// Returns whether any is shifted along the dimension before the last.
  bool share_pointers();
  /// The same for the fields of a short record, such as `x[p,0]` and `x[p,1]`, whose length is then compiled in.
  void share_records();
  /// For a GPU whose threads are the outer points in order, with a row's `row_lanes` along the last outer dimension.
  void find_same_lanes(std::int64_t row_lanes);
  /// Starts each row's packs this many points early, if that aligns the target's.
  std::int64_t align_target();

  template <class One, class Schedule>
  Launch launch(const One& skeleton, const Schedule& schedule, std::int64_t tasks) {
    constexpr bool suits_cpu = CpuScheduleOf<Schedule, One>;
    constexpr bool suits_gpu = GpuScheduleOf<Schedule, One>;
    static_assert(suits_cpu || suits_gpu, "this is another skeleton's schedule");
    RICCI_ASSERT(request_.target.is_gpu() ? suits_gpu : suits_cpu);
    routine.skeleton = skeleton;
    return launch(arguments_of(schedule), tasks);
  }

  Routine routine;

 private:
  struct Axis {
    std::int64_t count = 1;
    bool inner = false;
    bool named = false;  ///< a function uses its coordinate
    double lines = 0;    ///< bytes of cache lines that a step along it newly touches
    double distance = 0;
    std::optional<std::size_t> origin;  ///< of a dimension: the innermost of its axes
    int group = 0;
  };

  Launch launch(std::span<const KernelArgument> schedule, std::int64_t tasks);
  [[nodiscard]] const Place& target() const { return places_[routine.sinks.stores.front().access]; }
  [[nodiscard]] DType type_at(const Place& place) const {
    return place.carrier.value_or(plan_.buffers[place.buffer].type);
  }
  [[nodiscard]] static std::int64_t stride(const Place& place, const Axis& axis);
  [[nodiscard]] bool can_merge(const Axis& outer, const Axis& inner) const;
  [[nodiscard]] bool is_aligned(const Place& place, int lanes, bool at_best = false) const;
  [[nodiscard]] bool is_aligned_along(const Place& place, const Axis& along, int lanes, std::int64_t start) const;
  [[nodiscard]] std::optional<std::vector<int>> shifts_between(const Place& from, const Place& to) const;
  void renumber_coordinates(const std::function<std::int64_t(std::size_t)>& renumbered);
  [[nodiscard]] bool fits_32_bits(std::int64_t tasks) const;
  [[nodiscard]] std::vector<AccessPattern> patterns() const;
  [[nodiscard]] std::int64_t instruction_count() const;
  [[nodiscard]] std::int64_t count_of(bool inner) const;

  [[nodiscard]] double distinct_elements(const Place& place) const;
  [[nodiscard]] double calls_of(std::size_t function) const;
  [[nodiscard]] Cost estimate(std::span<const KernelArgument> schedule) const;

  const Request& request_;
  const Plan& plan_;
  std::vector<Axis> axes_;
  std::vector<Axis> dims_;
  std::vector<Place> places_;
  std::vector<KernelArgument> arguments_;
  std::map<std::pair<std::size_t, Reg>, Note> notes_;
  std::map<std::size_t, double> calls_;
  std::int64_t shift_ = 0;
  bool gathers_ = false;
  std::optional<std::size_t> fours_axis_;
};

}  // namespace ricci
