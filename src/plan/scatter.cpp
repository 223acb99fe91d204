#include <bit>

#include "ir/memory.hpp"
#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {
namespace {

/// `target += sum of the parts`, in the wider of their types.
void add_totals(Draft& draft, BufferId totals, BufferId target) {
  const Buffer into = draft.plan.buffers[target];
  const Buffer from = draft.plan.buffers[totals];
  const DType type = computed(into.type);
  const DType wide = is_inexact(type) ? widest(kind_of(type)) : from.type;
  const std::int64_t parts = from.shape.front();
  Nest nest(draft.request, draft.plan);
  Place place{target, 0, into.strides, 0};
  for (std::size_t axis = 0; axis < into.shape.size(); ++axis) {
    nest.add_axis(into.shape[axis], false);
    if (into.shape[axis] == 1) place.strides[axis] = 0;
  }
  Place source{totals, 0, {from.strides.begin() + 1, from.strides.end()}, 0};
  if (parts > 1) {
    nest.add_axis(parts, true);
    source.strides.push_back(from.strides.front());
    nest.routine.item_type = wide;
    nest.routine.reducer = name_of(Reducer::sum);
    nest.begin(Role::run);
    nest.emit(Code::deliver, DType::boolean, {nest.convert(nest.read(nest.add_sweep(source)), wide)});
  }
  nest.set_target(place);
  nest.begin(parts > 1 ? Role::finish : Role::value, type);
  const Reg total = parts > 1 ? nest.emit(Code::argument, wide) : nest.convert(nest.read(nest.add_sweep(source)), wide);
  const Reg old = nest.convert(nest.read(nest.routine.target), wide);
  nest.emit(Code::result, type, {nest.convert(nest.apply(Op::add, old, total), type)});
  (parts > 1 ? schedule_reduce : schedule_map)(draft, nest, "add the totals to the target");
}

class ScatterPlanner {
 public:
  ScatterPlanner(Draft& draft, const Statement& statement, const Scatter& scatter)
      : draft_(draft),
        statement_(statement),
        scatter_(scatter),
        target_(draft.buffers[statement.array]),
        stored_(draft.plan.buffers[target_].type),
        bins_(draft.size(target_)),
        updates_(iterations(draft, statement.loops)),
        item_(!is_integer(stored_)     ? computed(stored_)
              : bytes_of(stored_) == 8 ? DType::uint64
                                       : DType::uint32),
        nest_(draft.request, draft.plan) {}

  /// Each of a number of parts, which follows from the sizes, has bins of its own.
  bool on_cpu() {
    constexpr std::int64_t most_parts = 64;
    const std::int64_t affordable = updates_ / draft_.tuning.bins_per_update / bins_;
    const std::int64_t parts =
        std::min({most_parts, affordable < 4 ? affordable : std::max<std::int64_t>(4, affordable / 16),
                  ceil_div(updates_, draft_.tuning.task_items)});
    if (affordable < 2) return false;
    const BufferId totals = add_totals_buffer(item_, parts);
    lower(dense_strides(draft_.plan.buffers[target_].shape), item_);
    draft_.add(
        nest_.launch(Skeleton::scatter,
                     {Word::address(totals), Word::constant(bins_), Word::constant(ceil_div(updates_, parts))}, parts),
        "");
    finish(totals);
    return true;
  }

  /// Updates meet in wide totals, unless the target is so much larger than they are that its totals would cost more.
  void on_gpu(bool check_first) {
    const bool has_atomics = bytes_of(stored_) >= 4;
    if (has_atomics && bins_ / draft_.tuning.bins_per_update > updates_) {
      if (check_first) {
        plan_checks(draft_, statement_);
        draft_.await_faults();
      }
      lower(draft_.plan.buffers[target_].strides, item_);
      launch_on_gpu(target_, 0);
      if (draft_.can_fail() && !check_first) draft_.await_faults();
      return;
    }
    const DType wide = is_inexact(item_) ? widest(kind_of(item_)) : item_;
    const BufferId totals = add_totals_buffer(wide, 1);
    lower(dense_strides(draft_.plan.buffers[target_].shape), wide);
    draft_.clear(totals);

    const Tuning& tuning = draft_.tuning;
    const std::int64_t bytes = bins_ * bytes_of(item_);
    const bool fits =
        bytes <= std::min(tuning.private_bytes, draft_.request.target.shared_bytes) && updates_ >= 4 * bins_;
    const auto copies = static_cast<std::uint64_t>(
        std::clamp<std::int64_t>(tuning.replicated_bytes / bytes, 1, tuning.scatter_threads));
    launch_on_gpu(totals, fits ? static_cast<std::int64_t>(std::bit_floor(copies)) : 0);
    finish(totals);
  }

 private:
  BufferId add_totals_buffer(DType type, std::int64_t parts) {
    std::vector<std::int64_t> shape = draft_.plan.buffers[target_].shape;
    shape.insert(shape.begin(), parts);
    return draft_.add_scratch(type, std::move(shape));
  }

  void lower(const std::vector<std::int64_t> strides, DType total) {
    hoist_reductions(draft_, statement_);
    Lowering lowering(draft_, nest_);
    for (const Loop& loop : statement_.loops) lowering.add_axis(loop, false);
    nest_.routine.item_type = item_;
    nest_.routine.total_type = total;
    lowering.begin(Role::run);
    lowering.filtered(statement_.filter, [&] {
      const Reg addend = nest_.convert(lowering.lower(scatter_.addend), item_);
      lowering.at_target(strides, [&](Reg offset) { nest_.emit(Code::deliver, DType::boolean, {offset, addend}); });
    });
    nest_.arrange(false);
  }

  /// Each block has this many copies of the bins in shared memory.
  void launch_on_gpu(BufferId totals, std::int64_t copies) {
    constexpr std::int64_t resident_threads = 2048;
    // A block's private float32 bins see few enough updates to keep counting.
    constexpr std::int64_t most_updates_per_block = 1 << 22;
    const Tuning& tuning = draft_.tuning;
    Shape& shape = nest_.routine.shape;
    shape.threads = static_cast<int>(tuning.scatter_threads);
    shape.private_bins = copies > 0;
    nest_.vectorize(tuning.scatter_packs);
    const std::int64_t packs = nest_.pack_count(updates_);
    const std::int64_t shared_bytes = copies * bins_ * bytes_of(item_);
    std::int64_t blocks = ceil_div(packs, std::int64_t{shape.threads} * shape.packs);
    if (copies > 0) {
      const Target& target = draft_.request.target;
      const std::int64_t resident =
          target.multiprocessors * std::min(resident_threads / shape.threads, target.shared_bytes / shared_bytes);
      blocks =
          std::max(std::min({blocks, resident, updates_ / (4 * bins_)}), ceil_div(updates_, most_updates_per_block));
    }
    Launch launch = nest_.launch(
        Skeleton::scatter,
        {Word::address(totals), Word::constant(bins_), Word::constant(copies), Word::constant(packs)}, blocks);
    launch.shared_bytes = shared_bytes;
    draft_.add(std::move(launch), "");
  }

  void finish(BufferId totals) {
    if (draft_.can_fail()) draft_.await_faults();
    add_totals(draft_, totals, target_);
  }

  Draft& draft_;
  const Statement& statement_;
  const Scatter& scatter_;
  BufferId target_;
  DType stored_;
  std::int64_t bins_;
  std::int64_t updates_;
  DType item_;
  Nest nest_;
};

}  // namespace

bool plan_scatter(Draft& draft, const Statement& statement, const Scatter& scatter, bool check_first) {
  const Options& options = draft.request.options;
  const bool rounds = is_inexact(draft.program.arrays[statement.array].type);
  const bool may_vary = scatter.collides_by_data && !options.deterministic;
  if (draft.size(draft.buffers[statement.array]) == 0 ||
      (rounds && (!options.regroup || (draft.is_gpu() && !may_vary))))
    return false;
  ScatterPlanner planner(draft, statement, scatter);
  if (!draft.is_gpu()) return planner.on_cpu();
  planner.on_gpu(check_first);
  return true;
}

}  // namespace ricci
