#include <bit>

#include "graph/reductions.hpp"
#include "ir/arithmetic.hpp"
#include "ir/memory.hpp"
#include "lower/lowering.hpp"
#include "schedule/pointwise/own_maps.hpp"
#include "schedule/scatter/scatters.hpp"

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
  Folding(PlanBuilder& builder, std::span<const Statement> updates, const Scatter& scatter,
          std::optional<Statement>& row_sum, bool protect)
      : builder_(builder),
        tuning_(builder.tuning),
        statements_(updates),
        statement_(updates[0]),
        row_sum_(row_sum),
        own_(builder.terms),
        protect_(protect),
        is_last_write_(!scatter.fold),
        first_(as_first_write(builder, statement_, scatter)),
        old_(is_last_write_ ? std::nullopt : std::optional(scatter.old[0])),
        target_(builder.buffers[statement_.array]),
        stored_(builder.plan.buffers[target_].type),
        bins_(number_bins()),
        points_(iterations(builder, statement_.loops)),
        updates_(points_ * std::ssize(updates)),
        fold_(scatter.fold ? *scatter.fold : latest()),
        item_(item_type(fold_.op, is_last_write_ ? (updates_ >> 31 == 0 ? DType::uint32 : DType::uint64) : stored_)),
        rounds_(is_inexact(item_) && fold_.op == Op::add),
        reproducible_(rounds_ && (builder.request.options.deterministic || !scatter.collides_by_data)),
        nest_(builder.request, builder.plan) {
    // See kernels/common/totals.hpp.
    const std::int64_t width =
        std::min<std::int64_t>(16, 40 - std::bit_width(static_cast<std::uint64_t>(updates_ - 1)));
    const bool wanted = reproducible_ && (builder.is_gpu() || builder.request.options.deterministic);
    if (!wanted || item_ != DType::float32 || width < 4) return;
    const std::int64_t planes = ceil_div(254, width) + 3;
    if (bins_ > std::max(updates_ * tuning_.bins_per_update, tuning_.exact_cells) / planes) return;
    width_ = width;
    planes_ = planes;
    item_ = DType::uint64;
  }

  /// Each part of the updates has bins of its own.
  bool on_cpu() {
    constexpr std::int64_t most_counted = hardware::float32_integers;
    const bool stalls = rounds_ && !is_exact() && component_of(item_) == DType::float32;
    const std::int64_t affordable = updates_ / tuning_.private_updates / (bins_ * planes_);
    const bool needs_totals = is_exact() || is_half(stored_) || (stalls && updates_ > most_counted);
    if (affordable < 2 && !(needs_totals && (is_exact() || bins_ / tuning_.bins_per_update <= updates_))) return false;
    // Only where the result may vary, or cannot, do the parts follow the threads.
    const std::int64_t threads =
        reproducible_ && !is_exact() ? tuning_.scatter_parts : builder_.request.target.multiprocessors;
    const std::int64_t wanted =
        std::min(affordable >= tuning_.spare_parts * threads ? tuning_.tasks_per_thread * threads : threads,
                 ceil_div(updates_, tuning_.task_items));
    const std::int64_t grain = ceil_div(points_, std::max<std::int64_t>(1, std::min(affordable, wanted)));
    const std::int64_t parts = ceil_div(points_, grain);
    if (stalls && grain * std::ssize(statements_) > most_counted) item_ = wide_total(item_);

    lower(std::nullopt, false);
    const bool distinct = lane_row() && nest_.lane_extent() >= tuning_.across_rows;
    add_sink(distinct || bins_ * planes_ >> 31 != 0 ? DType::int64 : DType::uint32, item_);
    const bool is_copied = !distinct && bins_ <= tuning_.copied_bins && affordable >= 4 * tuning_.bin_copies * parts;
    const std::int64_t copies = is_copied ? tuning_.bin_copies : 1;
    // Bins that nothing names keep one task's off the next one's cache lines.
    if (parts > 1 && !is_copied && !is_exact()) bins_ += tuning_.bin_gap_bytes / bytes_of(item_);
    const BufferId totals = add_totals(item_, parts * copies);
    const skeletons::Scatter skeleton{
        .updates = static_cast<int>(statements_.size()), .distinct_bins = distinct, .copies = static_cast<int>(copies)};
    const kernel::scatter::CpuSchedule schedule{
        .layout = layout(), .totals = KernelArgument::address(totals), .grain = grain};
    builder_.add(nest_.launch(skeleton, schedule, parts), "");
    finish(totals, parts * copies);
    return true;
  }

  bool on_gpu() {
    if (reproducible_ && !is_exact()) return false;
    const bool fits = bins_ * bytes_of(item_) <= room() && !is_exact() && updates_ >= tuning_.private_updates * bins_;
    const bool has_atomics =
        !is_last_write_ && !is_exact() && first_bins_.size() == 1 && bytes_of(stored_) == bytes_of(item_);
    const bool bundles = !fits && has_atomics && can_bundle();
    if (has_atomics && (bundles || bins_ > updates_ / tuning_.atomic_updates) &&
        (!protect_ || has_early_faults(builder_, {&statement_}))) {
      into_target(bundles);
      return true;
    }
    if (!is_exact() && bins_ / tuning_.bins_per_update > std::max(updates_, tuning_.exact_cells / 8)) return false;
    const DType total = fold_.op == Op::add ? wide_total(item_) : item_;
    const BufferId totals = add_totals(total, 1);
    const Scalar nothing = neutral(fold_.op, total);
    if (bits_of(nothing) == bits_of(convert(false, total))) {
      builder_.clear(totals);
    } else {
      const IndexId cell = own_.add_index(bins_);
      plan_own_maps(builder_,
                    {own_.statement(builder_.add_array(totals), {own_.exprs.index(cell)},
                                    own_.exprs.literal(nothing, total), {cell})},
                    "start the totals");
    }
    lower(std::nullopt, false);
    launch_on_gpu(KernelArgument::address(totals), total, bins_ * planes_, !fits, false);
    finish(totals, 1);
    return true;
  }

 private:
  [[nodiscard]] bool is_exact() const { return width_ > 0; }
  [[nodiscard]] std::int64_t room() const {
    return std::min(tuning_.private_bytes, builder_.request.target.shared_bytes);
  }

  /// The last write is the one with the greatest number. Numbers start at 1. Those of writes that take a free bin count
  /// down from twice as far.
  Fold latest() {
    Exprs& exprs = own_.exprs;
    ExprId number = exprs.plus(own_.iteration_number(statement_.loops), 1);
    if (first_) {
      number = exprs.select(first_->is_free_at(builder_.program, first_->value), number, mirrored(number));
      // The value may be in bounds only as a host scalar fails the test.
      number = exprs.select(first_->is_free, number, exprs.integer(0));
    }
    return {Op::max, exprs.make(Sequence{}, DType::int64, {statement_.value, number})};
  }

  ExprId mirrored(ExprId number) { return own_.exprs.apply(Op::subtract, own_.exprs.given(2 * points_ + 1), number); }

  BufferId add_totals(DType type, std::int64_t parts) { return builder_.add_scratch(type, {parts * planes_ * bins_}); }

  [[nodiscard]] kernel::totals::Layout layout() const {
    return {.bins = bins_, .width = width_, .reciprocal = is_exact() ? ceil_div(65536, width_) : 0, .planes = planes_};
  }

  const ScatterSink& add_sink(DType key, DType total) {
    return nest_.routine.sinks.scatters.emplace_back(
        ScatterSink{{reducer_of(fold_.op), item_}, key, total, is_exact()});
  }

  /// The targets' bins follow each other among the totals. Returns how many there are.
  std::int64_t number_bins() {
    std::int64_t count = 0;
    for (const Statement& update : statements_) {
      if (first_bins_.emplace(update.array, count).second) count += builder_.size(builder_.buffers[update.array]);
    }
    return count;
  }

  /// Delivers each update's number, bin and item. With `lowest`, a bin is an offset from there in the target itself.
  void lower(std::optional<std::int64_t> lowest, bool checked, bool packs = false) {
    Lowering lowering(builder_, nest_, checked);
    if (checked && builder_.waits_for_faults()) lowering.trust_subscripts();
    for (const Loop& loop : statement_.loops) lowering.add_axis(loop, false);
    if (packs) lowering.gather_packs_along(builder_.program[statement_.subscripts.back()].free[0]);
    lowering.begin(Role::run);
    if (packs && row_sum_) add_row_sum(lowering, *std::exchange(row_sum_, std::nullopt));
    const auto shape_of = [&](const Statement& update) {
      return builder_.plan.buffers[builder_.buffers[update.array]].shape;
    };
    for (std::size_t first = 0, end = 0; first < statements_.size(); first = end) {
      const Statement& leader = statements_[first];
      // Siblings that can fail have the first one's bin, which its shadow spells in another way.
      while (end < statements_.size() && (builder_.can_fail() || (statements_[end].subscripts == leader.subscripts &&
                                                                  statements_[end].filter == leader.filter &&
                                                                  shape_of(statements_[end]) == shape_of(leader))))
        ++end;
      lowering.filtered(leader.filter, [&] {
        // The loop makes this check where it reads the bin.
        if (old_ && !checked && builder_.can_fail()) lowering.check_load(*old_);
        std::vector<Reg> items;
        for (std::size_t k = first; k < end; ++k) items.push_back(item_of(lowering, k));
        const auto strides = lowest ? builder_.plan.buffers[target_].strides : dense_strides(shape_of(leader));
        lowering.at_target(leader, strides, [&](Reg offset) {
          for (std::size_t k = first; k < end; ++k) {
            const Reg bin =
                nest_.apply(Op::add, offset, nest_.size(lowest ? -*lowest : first_bins_.at(statements_[k].array)));
            nest_.emit(Code::deliver, DType::boolean,
                       {nest_.literal(static_cast<std::int64_t>(k), DType::int32), bin, items[k - first]});
          }
        });
      });
    }
    nest_.arrange(false);
  }

  Reg item_of(Lowering& lowering, std::size_t update) {
    const ExprId item =
        update == 0 ? fold_.item : std::get<Scatter>(form_of(builder_, statements_[update]).kind).fold.value().item;
    const Reg value = update > 0 && builder_.can_fail() ? lowering.lower_silently(item) : lowering.lower(item);
    return nest_.convert(value, is_exact() ? DType::float32 : item_);
  }

  /// The sum's loops, and then its reduction's, are the scatter's.
  void add_row_sum(Lowering& lowering, Statement sum) {
    const Expr& total = builder_.program[sum.value];
    sum.loops.push_back({total.as<Reduce>()->indices[0]});
    sum.value = total.operands[0];
    Values values;
    for (std::size_t k = 0; k < sum.loops.size(); ++k)
      values[sum.loops[k].index] = own_.exprs.index(statement_.loops[k].index);
    Substitution(builder_.program, std::move(values)).change_parts(sum);
    const BufferId buffer = builder_.buffers[sum.array];
    nest_.add_store(lowering.place_of(buffer, lowering.offset_of(buffer, sum.subscripts).value()).value());
    nest_.emit(Code::deliver, DType::boolean, {lowering.lower(sum.value)});
    nest_.routine.sinks.folds.push_back({"sum", DType::float32});
  }

  /// The target's axis that a loop alone runs along, in full, if nothing else about where an update goes depends on it.
  [[nodiscard]] std::optional<std::size_t> axis_of(IndexId index) const {
    const Program& program = builder_.program;
    const auto uses = [&](ExprId id) { return contains(program[id].free, index); };
    const auto& subscripts = statement_.subscripts;
    const auto found = std::find_if(subscripts.begin(), subscripts.end(), uses);
    if (statements_.size() > 1 || uses(statement_.filter) ||
        std::count_if(subscripts.begin(), subscripts.end(), uses) != 1 || !program[*found].as<IndexValue>() ||
        !program.is_fixed(index))
      return std::nullopt;
    const auto axis = static_cast<std::size_t>(found - subscripts.begin());
    const bool whole = builder_.request.sizes.steps(index) == Steps{0, 1, builder_.plan.buffers[target_].shape[axis]};
    return whole ? std::optional(axis) : std::nullopt;
  }

  /// Of an arranged nest: the target's axis that the lanes run along, if any.
  [[nodiscard]] std::optional<std::size_t> lane_row() const {
    const auto axis = nest_.lane_axis();
    return axis && !statement_.loops[*axis].backward ? axis_of(statement_.loops[*axis].index) : std::nullopt;
  }

  /// Of the updates that one choice of the data makes.
  [[nodiscard]] std::int64_t row_packs() const {
    std::int64_t points = 1;
    for (const Loop& loop : statement_.loops) points *= axis_of(loop.index) ? builder_.count(loop.index) : 1;
    return ceil_div(points, nest_.routine.traversal.lanes);
  }

  /// Whether four neighbouring updates can be one atomic operation.
  [[nodiscard]] bool can_bundle() const {
    const Buffer& target = builder_.plan.buffers[target_];
    const auto is_row = [&](const Loop& loop) { return axis_of(loop.index) == target.shape.size() - 1; };
    return fold_.op == Op::add && stored_ == DType::float32 && any_of(statement_.loops, is_row) &&
           target.shape.back() % 4 == 0 && target.is_in_fours();
  }

  void into_target(bool bundles) {
    const Buffer target = builder_.plan.buffers[target_];
    std::int64_t lowest = 0;
    std::int64_t span = 1;
    for (std::size_t axis = 0; axis < target.shape.size(); ++axis) {
      lowest += std::min<std::int64_t>(0, target.strides[axis]) * (target.shape[axis] - 1);
      span += std::abs(target.strides[axis]) * (target.shape[axis] - 1);
    }
    // Checks that need not look at whole rows are so cheap that the host's wait can overlap the updates.
    const bool checked = builder_.can_fail() && (protect_ || (bundles && has_early_faults(builder_, {&statement_})));
    if (checked) check_first(builder_, statement_);
    lower(lowest, checked);
    bundles = bundles && lane_row() == target.shape.size() - 1 && !nest_.has_loops();
    if (bundles) {
      nest_.reset();
      lower(lowest, checked, true);
    }
    launch_on_gpu(KernelArgument::address(target_, lowest * bytes_of(stored_)), item_, span, true, bundles);
    if (builder_.can_fail()) builder_.await_faults();
  }

  void launch_on_gpu(KernelArgument totals, DType total, std::int64_t keys, bool keyed, bool bundles) {
    Traversal& traversal = nest_.routine.traversal;
    const ScatterSink& sink = add_sink(keys >> 31 == 0 ? DType::uint32 : DType::uint64, total);
    // More of a heavy body at once only costs registers: practice/pair-distribution, H200.
    const std::int64_t most_packs = nest_.weight() > 2 * tuning_.light_weight ? 1 : tuning_.scatter_packs;
    nest_.vectorize(most_packs);
    if (lane_row()) traversal.lanes = bundles ? 4 : 1;
    if (traversal.lanes > 1) traversal.packs = std::min(traversal.packs, static_cast<int>(most_packs));
    if (statements_.size() > 1) traversal.packs = 1;
    if (statements_.size() > 2) traversal.lanes = 1;
    skeletons::Scatter skeleton{.updates = static_cast<int>(statements_.size()),
                                .keyed = keyed,
                                .slot_bins = lane_row() ? traversal.lanes : 1,
                                .has_rows = lane_row().has_value(),
                                .sums_rows = !nest_.routine.sinks.folds.empty()};
    traversal.whole_packs = skeleton.slot_bins > 1;
    // These few lengths are common. Compiled in, they make a pack so cheap that one is enough: train/graph, H200.
    if (bundles && is_part_of_warp(nest_.lane_extent())) {
      traversal.row_length = static_cast<int>(nest_.lane_extent());
      traversal.packs = 1;
    }

    const std::int64_t slot_bytes = skeleton.slot_bins * sink.bytes() + (keyed ? bytes_of(sink.key) : 0);
    const std::int64_t most_slots = std::min(floor_power((is_exact() ? room() : tuning_.table_bytes) / slot_bytes),
                                             std::max(hardware::warp_size, floor_power(updates_)));
    const std::int64_t copies =
        std::clamp<std::int64_t>(floor_power(most_slots / keys), 1, keyed ? hardware::warp_size : tuning_.bin_copies);
    const std::int64_t slots = keyed ? most_slots : keys * copies;
    const std::int64_t shared_bytes = slots * slot_bytes;
    const Target& target = builder_.request.target;
    const std::int64_t fitting = target.shared_bytes / (shared_bytes + hardware::reserved_shared_bytes);
    traversal.threads = static_cast<int>(
        std::min(hardware::block_threads, tuning_.scatter_threads * (bundles || fitting < (keyed ? 3 : 4) ? 2 : 1)));

    const bool divides = skeleton.has_rows && traversal.threads % row_packs() == 0;
    skeleton.row_packs = divides ? static_cast<int>(row_packs()) : traversal.threads;
    // A warp has several short rows, and merges those itself. A light body has no registers for both a run and a sum.
    if (divides && 4 * skeleton.row_packs > hardware::warp_size && traversal.packs == 1 &&
        !(skeleton.sums_rows && nest_.weight() < tuning_.scatter_weight))
      skeleton.run_length = static_cast<int>(tuning_.run_rows);

    const std::int64_t packs = nest_.pack_count(points_);
    const std::int64_t tile = std::int64_t{traversal.threads} * traversal.packs;
    const std::int64_t each = std::clamp<std::int64_t>(hardware::multiprocessor_threads / traversal.threads, 1,
                                                       std::max<std::int64_t>(fitting, 1));
    if (!is_exact() && nest_.weight() < tuning_.scatter_weight) traversal.residents = static_cast<int>(each);
    const std::int64_t resident = target.multiprocessors * each;
    const std::int64_t blocks =
        std::max(std::min({ceil_div(packs, tile * skeleton.run_length), resident, ceil_div(updates_, 2 * slots)}),
                 ceil_div(updates_, tuning_.block_updates));
    // A miss costs a bundle no more than a single bin, but a flush does.
    const std::int64_t period = ceil_div(tuning_.table_period * slots * (bundles ? tuning_.row_period : 1),
                                         tile * traversal.lanes * std::ssize(statements_));
    const kernel::scatter::GpuSchedule schedule{
        .layout = layout(),
        .table = {.totals = totals, .slots = slots, .copy_bits = std::countr_zero(static_cast<std::uint64_t>(copies))},
        .packs = packs,
        .period = period};
    Launch launch = nest_.launch(skeleton, schedule, blocks);
    launch.shared_bytes = shared_bytes;
    builder_.add(std::move(launch), "");
  }

  void finish(BufferId totals, std::int64_t parts) {
    if (builder_.can_fail()) builder_.await_faults();
    if (!is_last_write_) {
      std::map<std::vector<std::int64_t>, std::map<BufferId, std::int64_t>> by_shape;
      for (const auto& [array, first] : first_bins_)
        by_shape[builder_.plan.buffers[builder_.buffers[array]].shape][builder_.buffers[array]] = first;
      for (const auto& [shape, targets] : by_shape) combine(totals, parts, targets);
      return;
    }
    const BufferId winners = builder_.add_scratch(item_, builder_.plan.buffers[target_].shape);
    builder_.clear(winners);
    combine(totals, parts, {{winners, 0}});
    Exprs& exprs = own_.exprs;
    const ArrayId numbers = builder_.add_array(winners);
    const std::vector<IndexId> loops = own_.add_indices(numbers);
    const std::vector<ExprId> bin = own_.values_of(loops);
    const ExprId winner = exprs.convert(own_.load(numbers, bin), DType::int64);
    const ExprId number = first_ ? exprs.apply(Op::min, winner, mirrored(winner)) : winner;
    const Values last = own_.in_iteration(statement_.loops, exprs.plus(number, -1));
    const ExprId value = substitute(builder_.program, first_ ? first_->value : statement_.value, last);
    Statement write = own_.statement(statement_.array, bin, value, loops);
    write.filter = exprs.apply(Op::less, exprs.integer(0), winner);
    if (first_)
      write.filter = exprs.both(write.filter, first_->is_free_at(builder_.program, own_.load(statement_.array, bin)));
    plan_own_maps(builder_, {write}, "make each bin's last write");
  }

  /// `targets` have one shape. Each comes with its first bin.
  void combine(BufferId totals, std::int64_t parts, const std::map<BufferId, std::int64_t>& targets) {
    const Buffer like = builder_.plan.buffers[targets.begin()->first];
    const DType total = builder_.plan.buffers[totals].type;
    const DType type = computed(like.type);
    Nest nest(builder_.request, builder_.plan);
    for (const std::int64_t extent : like.shape) nest.add_axis(extent, false);
    nest.begin(Role::value, type);
    std::vector<Reg> results;
    for (const auto& [into, first_bin] : targets) {
      const std::int64_t old = nest.add_store({into, 0, builder_.plan.buffers[into].strides}, is_half(like.type));
      std::vector<Reg> operands;
      for (const std::int64_t value : {bins_, width_, planes_, parts}) operands.push_back(nest.size(value));
      operands.push_back(nest.read(old));
      const std::int64_t first = nest.add_access({totals, first_bin, dense_strides(like.shape)});
      results.push_back(nest.emit(Code::combine, type, std::move(operands), first));
      nest.last().reducer = reducer_of(fold_.op);
      nest.last().bits = {static_cast<std::uint64_t>(fold_.op == Op::add ? wide_total(total) : total), is_exact()};
    }
    nest.emit(Code::result, type, results);
    schedule_map(builder_, nest, is_exact() ? "round each bin's exact sum" : "fold the totals in");
  }

  PlanBuilder& builder_;
  const Tuning& tuning_;
  std::span<const Statement> statements_;
  const Statement& statement_;  ///< the first
  std::optional<Statement>& row_sum_;
  ProgramBuilder& own_;
  bool protect_;
  bool is_last_write_;  ///< or a first one
  std::optional<FirstWrite> first_;
  std::optional<ExprId> old_;
  BufferId target_;
  DType stored_;
  std::map<ArrayId, std::int64_t> first_bins_;
  std::int64_t bins_;
  std::int64_t points_;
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

bool scatter_by_folding(PlanBuilder& builder, std::span<const Statement> updates, std::optional<Statement>& row_sum,
                        bool protect) {
  const Scatter scatter = std::get<Scatter>(form_of(builder, updates[0]).kind);
  if (!scatter.fold && !fixed_count(builder, indices_of(updates[0].loops))) return false;
  Folding folding(builder, updates, scatter, row_sum, protect);
  return builder.is_gpu() ? folding.on_gpu() : folding.on_cpu();
}

}  // namespace ricci
