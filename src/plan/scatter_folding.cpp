#include <bit>

#include "ir/arithmetic.hpp"
#include "ir/memory.hpp"
#include "plan/helpers.hpp"
#include "plan/lowering.hpp"
#include "plan/row_sums.hpp"
#include "plan/scatters.hpp"

namespace ricci {
namespace {

std::string_view reducer_of(Op op) { return op == Op::add ? "sum" : op == Op::multiply ? "prod" : facts_of(op).name; }

/// The type that atomic operations take for a fold of `type`.
DType item_type(Op op, DType type) {
  if (is_inexact(type)) return computed(type);
  const bool is_signed = is_integer(type) && !is_unsigned(type) && (op == Op::min || op == Op::max);
  return bytes_of(type) == 8 ? (is_signed ? DType::int64 : DType::uint64) : is_signed ? DType::int32 : DType::uint32;
}

class Folding {
 public:
  Folding(Draft& draft, const Statement& statement, const Scatter& scatter, bool protect)
      : draft_(draft),
        tuning_(draft.tuning),
        statement_(statement),
        helpers_(draft),
        protect_(protect),
        is_last_write_(!scatter.fold),
        old_(is_last_write_ ? std::nullopt : std::optional(scatter.old[0])),
        target_(draft.buffers[statement.array]),
        stored_(draft.plan.buffers[target_].type),
        bins_(draft.size(target_)),
        updates_(iterations(draft, statement.loops)),
        fold_(scatter.fold ? *scatter.fold : latest()),
        item_(item_type(fold_.op, is_last_write_ ? (updates_ >> 32 == 0 ? DType::uint32 : DType::uint64) : stored_)),
        rounds_(is_inexact(item_) && fold_.op == Op::add),
        reproducible_(rounds_ && (draft.request.options.deterministic || !scatter.collides_by_data)),
        nest_(draft.request, draft.plan) {
    // See kernels/common/totals.hpp.
    const std::int64_t width =
        std::min<std::int64_t>(16, 40 - std::bit_width(static_cast<std::uint64_t>(updates_ - 1)));
    const bool wanted = reproducible_ && (draft.is_gpu() || draft.request.options.deterministic);
    if (!wanted || item_ != DType::float32 || width < 4) return;
    const std::int64_t planes = ceil_div(254, width) + 3;
    if (bins_ > std::max(updates_ * tuning_.bins_per_update, tuning_.exact_cells) / planes) return;
    width_ = width;
    planes_ = planes;
    item_ = DType::uint64;
  }

  /// Each part of the updates has bins of its own.
  bool on_cpu() {
    constexpr std::int64_t most_counted = 1 << 24;
    const bool stalls = rounds_ && !is_exact() && component_of(item_) == DType::float32;
    const std::int64_t affordable = updates_ / 2 / (bins_ * planes_);
    const bool needs_totals = is_exact() || is_half(stored_) || (stalls && updates_ > most_counted);
    if (affordable < 2 && !(needs_totals && (is_exact() || bins_ / tuning_.bins_per_update <= updates_))) return false;
    // Only where the result may vary, or cannot, do the parts follow the threads.
    const std::int64_t threads = reproducible_ && !is_exact() ? 16 : draft_.request.target.multiprocessors;
    const std::int64_t wanted =
        std::min(affordable >= 256 * threads ? 4 * threads : threads, ceil_div(updates_, tuning_.task_items));
    const std::int64_t grain = ceil_div(updates_, std::max<std::int64_t>(1, std::min(affordable, wanted)));
    const std::int64_t parts = ceil_div(updates_, grain);
    if (stalls && grain > most_counted) item_ = wide_total(item_);

    lower(dense_strides(draft_.plan.buffers[target_].shape), 0, false);
    Routine& routine = nest_.routine;
    routine.shape.bundle = lane_row() && nest_.lane_extent() >= tuning_.across_rows ? 2 : 1;
    if (routine.shape.bundle > 1 || bins_ * planes_ >> 31 != 0) routine.binning.key = DType::int64;
    const int copies = routine.shape.bundle == 1 && bins_ <= 256 && affordable >= 16 * parts ? 4 : 1;
    routine.shape.packs = copies;
    const BufferId totals = add_totals(item_, parts * copies);
    std::vector<Word> schedule = layout();
    schedule.insert(schedule.end(), {Word::address(totals), Word::constant(grain)});
    draft_.add(nest_.launch(Skeleton::scatter, std::move(schedule), parts), "");
    finish(totals, parts * copies);
    return true;
  }

  bool on_gpu() {
    if (reproducible_ && !is_exact()) return false;
    const bool fits = bins_ * bytes_of(item_) <= room() && !is_exact() && updates_ >= 4 * bins_;
    const bool has_atomics = !is_last_write_ && !is_exact() && bytes_of(stored_) == bytes_of(item_);
    const bool bundles = !fits && has_atomics && can_bundle();
    if (has_atomics && (bundles || bins_ > updates_ / 8) && (!protect_ || has_early_faults(draft_, {&statement_}))) {
      into_target(bundles);
      return true;
    }
    if (!is_exact() && bins_ / tuning_.bins_per_update > std::max(updates_, tuning_.exact_cells / 8)) return false;
    const DType total = fold_.op == Op::add ? wide_total(item_) : item_;
    const BufferId totals = add_totals(total, 1);
    const Scalar nothing = neutral(fold_.op, total);
    if (bits_of(nothing) == bits_of(convert(false, total))) {
      draft_.clear(totals);
    } else {
      const Loop cell = helpers_.loop(bins_);
      helpers_.run(helpers_.statement(helpers_.array(totals), {helpers_.exprs.index(cell.index)},
                                      helpers_.exprs.literal(nothing, total), {cell}),
                   "start the totals");
    }
    lower(dense_strides(draft_.plan.buffers[target_].shape), 0, false);
    launch_on_gpu(Word::address(totals), total, bins_ * planes_, !fits, false);
    finish(totals, 1);
    return true;
  }

 private:
  [[nodiscard]] bool is_exact() const { return width_ > 0; }
  [[nodiscard]] std::int64_t room() const {
    return std::min(tuning_.private_bytes, draft_.request.target.shared_bytes);
  }

  /// The last write is the one with the greatest number. Numbers start at 1.
  Fold latest() {
    Exprs& exprs = helpers_.exprs;
    const ExprId number = exprs.plus(helpers_.iteration_number(statement_.loops), 1);
    return {Op::max, exprs.make(Sequence{}, DType::int64, {statement_.value, number})};
  }

  BufferId add_totals(DType type, std::int64_t parts) { return draft_.add_scratch(type, {parts * planes_ * bins_}); }

  [[nodiscard]] std::vector<Word> layout() const {
    return {Word::constant(bins_), Word::constant(width_), Word::constant(is_exact() ? ceil_div(65536, width_) : 0),
            Word::constant(planes_)};
  }

  void describe(Routine& routine, DType item) const {
    routine.reducer = reducer_of(fold_.op);
    routine.item_type = item;
    routine.binning.exact = is_exact();
  }

  /// Delivers `offset - lowest` and the item.
  void lower(const std::vector<std::int64_t>& strides, std::int64_t lowest, bool checked, bool packs = false) {
    if (!checked) hoist_reductions(draft_, statement_);
    // What is proved of this statement's reads need not hold for the sum's.
    const bool sums_rows = packs && draft_.row_sum;
    Lowering lowering(draft_, nest_, checked || sums_rows);
    if (checked && draft_.waits_for_faults()) lowering.trust_subscripts();
    for (const Loop& loop : statement_.loops) lowering.add_axis(loop, false);
    if (packs) lowering.gather_packs_along(draft_.program[statement_.subscripts.back()].free[0]);
    describe(nest_.routine, item_);
    lowering.begin(Role::run);
    if (sums_rows) add_row_sum(lowering, *std::exchange(draft_.row_sum, std::nullopt));
    lowering.filtered(statement_.filter, [&] {
      // Only for its check, which the loop makes where it reads the bin.
      if (old_ && !checked && draft_.can_fail()) lowering.lower(*old_);
      const Reg item = nest_.convert(lowering.lower(fold_.item), is_exact() ? DType::float32 : item_);
      lowering.at_target(statement_, strides, [&](Reg offset) {
        nest_.emit(Code::deliver, DType::boolean, {nest_.apply(Op::subtract, offset, nest_.size(lowest)), item});
      });
    });
    nest_.arrange(false);
  }

  void add_row_sum(Lowering& lowering, std::size_t position) {
    const Statement& sum = draft_.program.statements[position];
    const auto [item, subscripts] = in_terms_of(draft_.program, sum, statement_);
    const BufferId buffer = draft_.buffers[sum.array];
    nest_.set_target(lowering.place_of(buffer, lowering.offset_of(buffer, subscripts).value()).value());
    nest_.emit(Code::deliver, DType::boolean, {lowering.lower(item)});
    nest_.routine.binning.sums_rows = true;
    draft_.plan.notes.emplace(position, "found by the scatter over the same rows");
  }

  /// The target's axis that a loop alone runs along, in full, if nothing else about where an update goes depends on it.
  [[nodiscard]] std::optional<std::size_t> axis_of(IndexId index) const {
    const Program& program = draft_.program;
    const auto uses = [&](ExprId id) { return contains(program[id].free, index); };
    const auto& subscripts = statement_.subscripts;
    const auto found = std::find_if(subscripts.begin(), subscripts.end(), uses);
    if (uses(statement_.filter) || std::count_if(subscripts.begin(), subscripts.end(), uses) != 1 ||
        !program[*found].as<IndexValue>() || !program.is_fixed(index))
      return std::nullopt;
    const auto axis = static_cast<std::size_t>(found - subscripts.begin());
    const bool whole = draft_.request.sizes.steps(index) == Steps{0, 1, draft_.plan.buffers[target_].shape[axis]};
    return whole ? std::optional(axis) : std::nullopt;
  }

  /// Of an arranged nest: the target's axis that the lanes run along, if any.
  [[nodiscard]] std::optional<std::size_t> lane_row() const {
    const auto axis = nest_.lane_axis();
    return axis && !statement_.loops[*axis].backward ? axis_of(statement_.loops[*axis].index) : std::nullopt;
  }

  /// Whether four neighbouring updates can be one atomic operation.
  [[nodiscard]] bool can_bundle() const {
    const Buffer& target = draft_.plan.buffers[target_];
    const auto is_row = [&](const Loop& loop) { return axis_of(loop.index) == target.shape.size() - 1; };
    return fold_.op == Op::add && stored_ == DType::float32 && any_of(statement_.loops, is_row) &&
           target.shape.back() % 4 == 0 && target.is_in_fours();
  }

  void into_target(bool bundles) {
    const Buffer target = draft_.plan.buffers[target_];
    std::int64_t lowest = 0;
    std::int64_t span = 1;
    for (std::size_t axis = 0; axis < target.shape.size(); ++axis) {
      lowest += std::min<std::int64_t>(0, target.strides[axis]) * (target.shape[axis] - 1);
      span += std::abs(target.strides[axis]) * (target.shape[axis] - 1);
    }
    // Checks that need not look at whole rows are so cheap that the host's wait can overlap the updates.
    const bool checked = draft_.can_fail() && (protect_ || (bundles && has_early_faults(draft_, {&statement_})));
    if (checked) check_first(draft_, statement_);
    lower(target.strides, lowest, checked);
    bundles = bundles && lane_row() == target.shape.size() - 1 && !nest_.has_loops();
    if (bundles) {
      nest_.reset();
      lower(target.strides, lowest, checked, true);
    }
    Word address = Word::address(target_);
    address.value = lowest * bytes_of(stored_);
    launch_on_gpu(address, item_, span, true, bundles);
    if (draft_.can_fail()) draft_.await_faults();
  }

  void launch_on_gpu(Word totals, DType total, std::int64_t keys, bool keyed, bool bundles) {
    // A block's float32 bins see few enough updates to keep counting.
    constexpr std::int64_t most_updates_per_block = 1 << 22;
    Routine& routine = nest_.routine;
    Shape& shape = routine.shape;
    routine.total_type = total;
    routine.binning.keyed = keyed;
    routine.binning.key = keys >> 31 == 0 ? DType::uint32 : DType::uint64;
    nest_.vectorize(tuning_.scatter_packs);
    if (lane_row()) shape.lanes = bundles ? 4 : 1;
    if (shape.lanes > 1) shape.packs = std::min(shape.packs, static_cast<int>(tuning_.scatter_packs));
    routine.shape.bundle = lane_row() ? shape.lanes : 1;
    // These few lengths are common. Compiled in, they make a pack so cheap that one is enough: train/graph, H200.
    if (bundles && is_part_of_warp(nest_.lane_extent())) {
      shape.row_length = static_cast<int>(nest_.lane_extent());
      shape.packs = 1;
    }

    const std::int64_t slot_bytes =
        routine.shape.bundle * bytes_of(item_) + (keyed ? bytes_of(routine.binning.key) : 0);
    const std::int64_t most_slots = std::min(floor_power((is_exact() ? room() : tuning_.table_bytes) / slot_bytes),
                                             std::max<std::int64_t>(32, floor_power(updates_)));
    const std::int64_t copies = std::clamp<std::int64_t>(floor_power(most_slots / keys), 1, keyed ? 32 : 256);
    const std::int64_t slots = keyed ? most_slots : keys * copies;
    const std::int64_t shared_bytes = slots * slot_bytes;
    const Target& target = draft_.request.target;
    const std::int64_t fitting = target.shared_bytes / (shared_bytes + 1024);
    shape.threads = static_cast<int>(
        std::min<std::int64_t>(1024, tuning_.scatter_threads * (bundles || fitting < (keyed ? 3 : 4) ? 2 : 1)));

    const std::int64_t packs = nest_.pack_count(updates_);
    const std::int64_t tile = std::int64_t{shape.threads} * shape.packs;
    const std::int64_t each = std::clamp<std::int64_t>(2048 / shape.threads, 1, std::max<std::int64_t>(fitting, 1));
    // A light body is better held to the registers that let a multiprocessor fill up.
    if (!is_exact() && nest_.weight() < 4) shape.residents = static_cast<int>(each);
    const std::int64_t resident = target.multiprocessors * each;
    const std::int64_t blocks = std::max(std::min({ceil_div(packs, tile), resident, ceil_div(updates_, 2 * slots)}),
                                         ceil_div(updates_, most_updates_per_block));
    // A miss costs a bundle no more than a single bin, but a flush does: scatter/graph-messages, H200.
    const std::int64_t period = ceil_div(tuning_.table_period * slots * (bundles ? 128 : 1), tile * shape.lanes);
    std::vector<Word> schedule = layout();
    schedule.insert(schedule.end(), {totals, Word::constant(slots),
                                     Word::constant(std::countr_zero(static_cast<std::uint64_t>(copies))),
                                     Word::constant(packs), Word::constant(period)});
    Launch launch = nest_.launch(Skeleton::scatter, std::move(schedule), blocks);
    launch.shared_bytes = shared_bytes;
    draft_.add(std::move(launch), "");
  }

  void finish(BufferId totals, std::int64_t parts) {
    if (draft_.can_fail()) draft_.await_faults();
    if (!is_last_write_) return combine(totals, parts, target_);
    const BufferId winners = draft_.add_scratch(item_, draft_.plan.buffers[target_].shape);
    draft_.clear(winners);
    combine(totals, parts, winners);
    std::vector<Loop> loops;
    std::vector<ExprId> bin;
    Exprs& exprs = helpers_.exprs;
    for (const std::int64_t extent : draft_.plan.buffers[winners].shape)
      bin.push_back(exprs.index(loops.emplace_back(helpers_.loop(extent)).index));
    const ExprId winner = exprs.convert(helpers_.load(helpers_.array(winners), bin), DType::int64);
    Statement write =
        helpers_.statement(statement_.array, bin,
                           helpers_.in_iteration(statement_.value, statement_.loops, exprs.plus(winner, -1)), loops);
    write.filter = exprs.apply(Op::less, exprs.integer(0), winner);
    draft_.hoisted.clear();
    helpers_.run(write, "make each bin's last write");
  }

  void combine(BufferId totals, std::int64_t parts, BufferId into) {
    const Buffer target = draft_.plan.buffers[into];
    const DType total = draft_.plan.buffers[totals].type;
    const DType type = computed(target.type);
    Nest nest(draft_.request, draft_.plan);
    for (const std::int64_t extent : target.shape) nest.add_axis(extent, false);
    describe(nest.routine, fold_.op == Op::add ? wide_total(total) : total);
    nest.set_target({into, 0, target.strides, 0});
    nest.routine.keeps_nans = is_half(target.type);
    nest.begin(Role::value, type);
    std::vector<Reg> operands;
    for (const std::int64_t value : {bins_, width_, planes_, parts}) operands.push_back(nest.size(value));
    operands.push_back(nest.read(nest.routine.target));
    const std::int64_t first = nest.add_sweep({totals, 0, dense_strides(target.shape), 0});
    nest.emit(Code::result, type, {nest.emit(Code::combine, type, std::move(operands), first)});
    schedule_map(draft_, nest, is_exact() ? "round each bin's exact sum" : "fold the totals in");
  }

  Draft& draft_;
  const Tuning& tuning_;
  const Statement& statement_;
  Helpers helpers_;
  bool protect_;
  bool is_last_write_;
  std::optional<ExprId> old_;
  BufferId target_;
  DType stored_;
  std::int64_t bins_;
  std::int64_t updates_;
  Fold fold_;
  DType item_;
  bool rounds_;
  bool reproducible_;
  std::int64_t width_ = 0;  ///< of an exact sum's planes
  std::int64_t planes_ = 1;
  Nest nest_;
};

}  // namespace

bool scatter_by_folding(Draft& draft, const Statement& statement, const Scatter& scatter, bool protect) {
  if (!scatter.fold && !all_of(statement.loops, [&](const Loop& loop) { return draft.program.is_fixed(loop.index); }))
    return false;
  Folding folding(draft, statement, scatter, protect);
  return draft.is_gpu() ? folding.on_gpu() : folding.on_cpu();
}

}  // namespace ricci
