// A gradient's steps in reverse on a GPU, with checkpoints of the forward ones and sums across rows.

#include "graph/extents.hpp"
#include "ir/memory.hpp"
#include "lower/step_lowering.hpp"
#include "schedule/pointwise/pointwise.hpp"
#include "schedule/recurrence/recurrence.hpp"
#include "schedule/recurrence/step_schedule.hpp"

namespace ricci {
namespace {

/// Of a struct of these, in whole words.
int record_bytes(std::span<const DType> types) {
  std::int64_t bytes = 0;
  std::int64_t alignment = 4;
  for (const DType type : types) {
    bytes = round_up(bytes, bytes_of(type)) + bytes_of(type);
    alignment = std::max<std::int64_t>(alignment, bytes_of(type));
  }
  return static_cast<int>(round_up(bytes, alignment));
}

class SweepScheduler {
 public:
  SweepScheduler(PlanBuilder& builder, const ReverseSweep& sweep)
      : builder_(builder),
        tuning_(builder.tuning),
        sweep_(sweep),
        steps_(builder.count(sweep.reverse.time.index)),
        rows_(points_of(builder, sweep.reverse.rows)),
        team_(sweep.summed_row ? builder.count(*sweep.summed_row) * sweep.reverse.lanes : rows_) {}

  void run() {
    Nest trial(builder_.request, builder_.plan);
    lower(trial);
    choose_block();
    const std::int64_t parts = ceil_div(team_, threads_);
    const std::int64_t blocks = rows_ / team_ * parts;
    const std::int64_t stretches = ceil_div(steps_, skeleton_.stretch);
    const std::int64_t checkpoint_bytes = stretches * blocks * threads_ * skeleton_.tape_bytes;
    const std::int64_t slice = slice_length(parts, stretches, checkpoint_bytes);
    for (const Statement& sum : sweep_.row_sums) place_parts(sum, std::min(steps_, slice * skeleton_.stretch), parts);

    Nest nest(builder_.request, builder_.plan);
    lower(nest);
    nest.routine.traversal.threads = static_cast<int>(threads_);
    nest.routine.traversal.packs = static_cast<int>(unrolled(nest));
    const auto scratch = [&](std::int64_t bytes) {
      return KernelArgument::address(builder_.add_scratch(DType::uint8, {std::max<std::int64_t>(bytes, 1)}));
    };
    kernel::reverse_sweep::Schedule schedule{
        .tiling = {.rows = rows_,
                   .row_bits = std::countr_zero(static_cast<std::uint64_t>(threads_)),
                   .stretch_bits = 0,
                   .packs = skeleton_.stretch,
                   .head = sweep_.reverse.head},
        .tail = sweep_.tail,
        .team = team_,
        .parts = parts,
        .first_stretch = 0,
        .end_stretch = 0,
        .checkpoints = scratch(checkpoint_bytes),
        .states = scratch(slice < stretches ? blocks * threads_ * skeleton_.state_bytes : 0)};
    Launch launch = nest.launch(skeleton_, schedule, blocks);
    launch.shared_bytes = shared_bytes();
    const auto slices = static_cast<double>(ceil_div(stretches, slice));
    for (double* const share : {&launch.cost.bytes, &launch.cost.operations, &launch.cost.depth}) *share /= slices;
    for (std::int64_t first = 0; first < stretches; first += slice) {
      schedule.first_stretch = first;
      schedule.end_stretch = std::min(first + slice, stretches);
      launch.reschedule(schedule);
      builder_.add(launch, "");
      combine(first * skeleton_.stretch, std::min(steps_, (first + slice) * skeleton_.stretch), parts);
    }
  }

 private:
  void lower(Nest& nest) {
    ScanConfig& config = skeleton_.recurrence = lower_reverse_sweep(builder_, nest, sweep_);
    if (config.row_lanes > 1) nest.find_same_lanes(config.row_lanes);
    lay_out_slots(nest, config, config.row_lanes > 1 || nest.lanes_are_inner() ? 1 : nest.aligned_lanes(false));
    skeleton_.retraced = static_cast<int>(sweep_.forward.held.size());
    skeleton_.tape_bytes = record_bytes(std::span(config.state).last(skeleton_.retraced));
    std::vector<DType> state = config.state;
    std::ranges::replace(state, DType::boolean, DType::uint32);
    skeleton_.state_bytes = std::max(4, record_bytes(state));
    const auto in_vectors = [](int bytes) { return static_cast<int>(bytes > 8 ? round_up(bytes, 16) : bytes); };
    skeleton_.common_bytes = in_vectors(record_bytes(nest.routine.sides[0]));
    skeleton_.forward_bytes = in_vectors(record_bytes(nest.routine.sides[1]));
    skeleton_.sum_bytes = 0;
    // The widest first, so that all are aligned.
    for (const int bytes : {16, 8, 4}) {
      for (AffineAccess& access : nest.routine.accesses) {
        if (access.summed && bytes_of(nest.routine.parameters[access.pointer].type) == bytes)
          access.plane = std::exchange(skeleton_.sum_bytes, skeleton_.sum_bytes + bytes);
      }
    }
  }

  /// As kernels/cuda/reverse_sweep.cuh lays it out.
  [[nodiscard]] std::int64_t shared_bytes() const {
    const ScanConfig& config = skeleton_.recurrence;
    const std::int64_t length = skeleton_.stretch;
    return round_up(threads_ * (2 * (length | 1) * config.slot_bytes + length * skeleton_.tape_bytes) +
                        length * threads_ / config.row_lanes * skeleton_.common_bytes,
                    16) +
           skeleton_.batch * (threads_ + config.row_lanes) * skeleton_.sum_bytes;
  }

  /// Large blocks leave few parts to sum, and long stretches few checkpoints; but both take shared memory.
  void choose_block() {
    const Target& target = builder_.request.target;
    const std::int64_t wanted = std::min(tuning_.checkpoint_residents, ceil_div(rows_, target.multiprocessors));
    threads_ = hardware::warp_size;
    while (sweep_.summed_row && threads_ < std::min({team_, wanted, tuning_.checkpoint_block})) threads_ *= 2;
    const auto fits = [&](std::int64_t length, std::int64_t residents) {
      skeleton_.stretch = static_cast<int>(length);
      skeleton_.batch = static_cast<int>(std::min(length & -length, budget::summed_steps));

      const std::int64_t blocks = ceil_div(residents, threads_);
      return (shared_bytes() + hardware::reserved_shared_bytes) * blocks <=
             target.shared_bytes + hardware::reserved_shared_bytes;
    };
    const std::int64_t most = tuning_.checkpoint_steps;
    for (std::int64_t residents = wanted; residents >= std::min(wanted, hardware::warp_size); residents /= 2) {
      threads_ = std::clamp(ceil_power(residents), hardware::warp_size, threads_);
      for (std::int64_t length = most; 2 * length > most; length -= std::max<std::int64_t>(1, most / 8)) {
        if (fits(length, residents)) return;
      }
    }
    threads_ = hardware::warp_size;
    for (std::int64_t length = floor_power(most); !fits(length, 1); length /= 2) RICCI_ASSERT(length > 1);
  }

  [[nodiscard]] std::int64_t unrolled(const Nest& nest) const {
    const auto step = std::ranges::find(nest.routine.functions, Role::step, &Function::role);
    const std::int64_t room = std::max<std::int64_t>(1, 4 * tuning_.step_instructions / std::ssize(step->body));
    return floor_power(std::min({tuning_.reverse_packs, room, std::int64_t{skeleton_.batch}}));
  }

  /// The stretches in one launch, whose parts of the sums are all that is stored of those.
  [[nodiscard]] std::int64_t slice_length(std::int64_t parts, std::int64_t stretches, std::int64_t checkpoints) const {
    double history = 0;
    for (const Recurrence::Held& held : sweep_.reverse.held)
      history += builder_.program[held.start].type == DType::float64 ? 0 : bytes_of(builder_.program[held.load].type);
    history = std::max<double>(history, skeleton_.tape_bytes) * static_cast<double>(rows_ * steps_);
    double partial = 0;
    for (const ArrayId items : sweep_.items) {
      const BufferId buffer = builder_.buffers[items];
      const std::int64_t sums = builder_.size(buffer) / builder_.count(sweep_.summed_row.value());
      partial += static_cast<double>(sums * parts) * bytes_of(builder_.plan.buffers[buffer].type);
    }
    const double room = budget::clear_gain * (history / budget::history_share - static_cast<double>(checkpoints));
    const double slices = std::ceil(partial / std::max(room, static_cast<double>(tuning_.slice_bytes)));
    return ceil_div(stretches, std::clamp<std::int64_t>(static_cast<std::int64_t>(slices), 1, budget::most_slices));
  }

  [[nodiscard]] const Expr& item_of(const Statement& sum) const {
    return builder_.program[builder_.program[sum.value].operands[0]];
  }

  [[nodiscard]] std::size_t summed_axis(ArrayId items) const {
    const std::vector<ExprId>& element =
        std::ranges::find(sweep_.reverse.stores, items, &Recurrence::Store::array)->subscripts;
    return std::ranges::find(element, builder_.program.exprs.index(sweep_.summed_row.value())) - element.begin();
  }

  /// In place of the table of items. The parts are its slowest axis.
  void place_parts(const Statement& sum, std::int64_t steps, std::int64_t parts) {
    const ArrayId items = item_of(sum).as<Load>()->array;
    Buffer& buffer = builder_.plan.buffers[builder_.buffers[items]];
    const std::size_t axis = summed_axis(items);
    buffer.shape[0] = steps;
    buffer.shape[axis] = 1;
    buffer.strides = dense_strides(buffer.shape);
    buffer.strides[axis] = saturating_product(buffer.shape);
    buffer.shape[axis] = parts;
  }

  /// For these of the reverse steps.
  void combine(std::int64_t first, std::int64_t end, std::int64_t parts) {
    ProgramBuilder& terms = builder_.terms;
    Exprs& exprs = terms.exprs;
    for (Statement sum : sweep_.row_sums) {
      const Expr& item = item_of(sum);
      const std::size_t axis = summed_axis(item.as<Load>()->array);
      const IndexId step = terms.add_index(end - first);
      const IndexId part = terms.add_index(parts);
      Reduce reduce = *exprs[sum.value].as<Reduce>();
      std::ranges::replace(reduce.indices, exprs[item.operands[axis]].free[0], part);
      std::vector<ExprId> element = item.operands;
      element[0] = exprs.index(step);
      element[axis] = exprs.index(part);
      sum.value =
          make_reduce(builder_.program, reduce, terms.load(item.as<Load>()->array, element), builder_.program.always);
      const ExprId time = exprs.apply(Op::subtract, exprs.given(steps_ - 1 - first), exprs.index(step));
      Substitution(builder_.program, {{sweep_.reverse.time.index, time}}, nullptr, Substitution::Renames::all)(sum);
      sum.loops.insert(sum.loops.begin(), {step});
      builder_.verify(sum, "reverse_sweep");
      plan_nest(builder_, {&sum, 1}, "combine the parts of a sum across its rows");
    }
  }

  PlanBuilder& builder_;
  const Tuning& tuning_;
  const ReverseSweep& sweep_;
  std::int64_t steps_;
  std::int64_t rows_;  ///< counting each lane
  std::int64_t team_;
  std::int64_t threads_ = 0;
  skeletons::ReverseSweep skeleton_;
};

}  // namespace

void plan_reverse_sweep(PlanBuilder& builder, const ReverseSweep& sweep) {
  sweep.needs_own_skeleton() ? SweepScheduler(builder, sweep).run() : schedule_recurrence(builder, sweep.reverse);
}

}  // namespace ricci
