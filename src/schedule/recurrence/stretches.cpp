#include "schedule/recurrence/stretches.hpp"

#include <bit>

#include "graph/extents.hpp"
#include "lower/step_lowering.hpp"
#include "schedule/pointwise/copies.hpp"
#include "schedule/recurrence/own_steps.hpp"
#include "schedule/recurrence/summaries.hpp"

namespace ricci {
namespace {

using kernel::stretches::unit;

constexpr std::string_view finishing = "run those that still do not meet again, in order";

/// With an odd number of units in each, stretches do not compete for the same sets of a cache.
std::int64_t odd_units(std::int64_t most_steps) {
  return (std::max<std::int64_t>(most_steps / unit - 1, 0) | 1) * unit;
}

/// As in the kernel's schedule.
struct Cuts {
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::int64_t span = 1;
  std::int64_t span_steps = 0;
  std::int64_t covered = 0;
};

/// A row's last step is in no stretch, as only it stores what is stored once.
Cuts cut_for_gpu(const PlanBuilder& builder, std::int64_t rows, std::int64_t steps, const Monoid* monoid) {
  const Tuning& tuning = builder.tuning;
  const std::int64_t threads =
      builder.request.target.multiprocessors * (monoid ? tuning.summary_threads : tuning.stretch_threads);
  const std::int64_t fair = std::min(rows * steps / threads, steps / tuning.wasted_share / 2);
  const std::int64_t length = odd_units(std::max(fair, monoid ? tuning.summary_steps : tuning.stretch_steps) + unit);
  const std::int64_t covered = (steps - 1) / unit * unit;
  return {ceil_div(covered, length), length, 1, length, covered};
}

/// Each has a lane of its own, and they fill the lanes.
Cuts summarised_on_cpu(const PlanBuilder& builder, std::int64_t steps) {
  const std::int64_t lane_steps = (steps - 1) / kernel::widest_square;
  const std::int64_t longest = odd_units(std::min(lane_steps / 2, 2 * builder.tuning.summary_steps));
  std::int64_t length = longest;
  for (std::int64_t other = longest; 2 * other > longest; other -= 2 * unit)
    length = lane_steps % other < lane_steps % length ? other : length;
  const std::int64_t count = lane_steps / length * kernel::widest_square;
  return {count, length, 1, length, count * length};
}

/// Spans are long, as each must forget its start, and a pilot's three stretches are a small part of the row.
Cuts guessed_on_cpu(const PlanBuilder& builder, std::int64_t steps, std::int64_t most_tasks) {
  const Tuning& tuning = builder.tuning;
  const std::int64_t lane_steps = (steps - 1) / kernel::widest_square;
  const std::int64_t wanted =
      std::min(most_tasks, std::max<std::int64_t>(2, floor_power(lane_steps / tuning.span_steps)));
  const std::int64_t tasks = std::min(lane_steps / unit, wanted);
  const std::int64_t span_steps = odd_units(lane_steps / tasks);
  const std::int64_t length = odd_units(std::min(tuning.stretch_steps, steps / tuning.wasted_share / 2 + unit));
  const std::int64_t span = ceil_div(span_steps, length);
  const std::int64_t spans = tasks * kernel::widest_square;
  return {spans * span, length, span, span_steps, spans * span_steps};
}

/// As a total after the state, so that each stretch has its own.
void hold_faults(PlanBuilder& builder, Recurrence& recurrence) {
  Exprs& exprs = builder.program.exprs;
  const ExprId flag = new_held(builder, DType::boolean, recurrence.rows);
  recurrence.held.push_back({flag, exprs.boolean(false)});
  recurrence.totals.push_back({Op::bit_or, {}});
  for (auto* const step : {&recurrence.edge, &recurrence.steady})
    step->next.push_back(exprs.apply(Op::bit_or, flag, step->fails.value()));
}

/// That a GPU's thread reads at a time: as much of a cache line as fits in registers, in few enough steps to write out.
int batch_packs(const Tuning& tuning, const Nest& nest) {
  const std::int64_t steps = nest.weight() > tuning.light_weight ? unit / 4 : unit;
  const std::int64_t packs =
      std::min(steps / nest.routine.traversal.lanes, tuning.walk_bytes / std::max<std::int64_t>(nest.pack_bytes(), 1));
  return static_cast<int>(floor_power(std::max<std::int64_t>(packs, 1)));
}

int record_bytes(const ScanConfig& config) {
  int widest = 1;
  for (int k = 0; k < config.order; ++k) widest = std::max(widest, bytes_of(config.state[k]));
  return (2 * config.order + 1) * widest;
}

class Stretches {
 public:
  Stretches(PlanBuilder& builder, Recurrence recurrence, Monoid* monoid, std::string_view purpose)
      : builder_(builder),
        recurrence_(std::move(recurrence)),
        monoid_(monoid),
        purpose_(purpose),
        rows_(points_of(builder, recurrence_.rows)),
        steps_(builder.count(recurrence_.time.index)),
        targets_(builder.buffers) {}

  BufferId add() {
    // A stretch may run twice.
    for (const Recurrence::Store& store : recurrence_.stores) {
      const BufferId home = targets_[store.array];
      if (!store.once && recurrence_.rereads.contains(store.array) && builder_.buffers[store.array] == home)
        builder_.buffers[store.array] =
            snapshot(builder_, home, builder_.plan.buffers[home].type, "keep the old values");
    }
    builder_.is_gpu() ? add_on_gpu() : add_on_cpu();
    for (const Recurrence::Store& store : recurrence_.stores) builder_.buffers[store.array] = targets_[store.array];
    return has_failed_;
  }

 private:
  /// Without a monoid, the stretches start from guesses.
  skeletons::Stretches lower(Nest& nest, const Cuts& cuts, Monoid* monoid) {
    Recurrence recurrence = recurrence_;
    if (monoid) start_from_summaries(builder_, recurrence, *monoid, cuts.count, cuts.length);
    const bool watches = monoid && monoid->may_amplify;
    const BufferId amplifies = builder_.add_scratch(DType::boolean, {watches ? rows_ : 0});
    if (watches) {
      builder_.clear(amplifies);
      recurrence.steady.fails = monoid->amplifies();
      recurrence.edge.fails = builder_.program.exprs.boolean(false);
    }
    const bool can_fail = recurrence.edge.fails.has_value();
    if (can_fail) hold_faults(builder_, recurrence);
    const ScanConfig config = lower_recurrence(builder_, nest, recurrence, nullptr, targets_);
    all_record_bytes_ = rows_ * cuts.count * record_bytes(config);
    schedule_ = {.head = recurrence.head,
                 .count = cuts.count,
                 .length = cuts.length,
                 .span = cuts.span,
                 .span_steps = cuts.span_steps,
                 .covered = cuts.covered,
                 .round = 0,
                 .reach = 0,
                 .records = add_records(),
                 .earlier = {},
                 .unsettled = {},
                 .has_failed = KernelArgument::address(has_failed_),
                 .amplifies = watches ? KernelArgument::address(amplifies) : KernelArgument{},
                 .looks = {}};
    return {config, !monoid, !monoid || monoid->is_exact, can_fail, watches, record_bytes(config)};
  }

  KernelArgument add_records() {
    return KernelArgument::address(builder_.add_scratch(DType::uint8, {all_record_bytes_}));
  }

  void add_round(std::int64_t round, std::int64_t tasks) {
    schedule_.round = round;
    Launch& launch = builder_.add_finish(tasks, "run the stretches that do not meet again");
    launch.entry = "run";
    launch.reschedule(schedule_);
  }

  void add_finish() { builder_.add_finish(rows_, finishing); }

  /// In lockstep, branches that do not become vectors would be mispredicted.
  static skeletons::Stretches for_cpu(Nest& nest, skeletons::Stretches skeleton) {
    nest.put_lanes_on_inner();
    skeleton.lockstep = !nest.has_loops() && (nest.is_light() || !nest.reads_anywhere());
    return skeleton;
  }

  /// Guesses come first, as they take each step only once. Summaries are for a step that does not forget its start.
  void add_on_cpu() {
    if (monoid_ && monoid_->never_forgets) return add_summarised(purpose_);
    // Whether summaries are used decides a result's bits, so then the threads have no say.
    const bool is_exact = !monoid_ || monoid_->is_exact;
    const Cuts cuts =
        guessed_on_cpu(builder_, steps_, is_exact ? ceil_div(builder_.request.target.multiprocessors, rows_) : endless);
    Nest nest(builder_.request, builder_.plan);
    const skeletons::Stretches skeleton = for_cpu(nest, lower(nest, cuts, nullptr));
    const BufferId remembers = builder_.add_scratch(DType::boolean, {});
    builder_.clear(remembers);
    schedule_.unsettled = KernelArgument::address(remembers);
    schedule_.reach = std::max<std::int64_t>(2, steps_ / builder_.tuning.wasted_share / cuts.length);
    const std::int64_t tasks = rows_ * cuts.count / cuts.span / kernel::widest_square;
    builder_.add(nest.launch(skeleton, schedule_, tasks), purpose_);
    add_round(1, tasks);
    if (!monoid_) return add_finish();

    Launch finish = builder_.last_launch();
    finish.entry = "finish";
    finish.tasks = rows_;
    builder_.begin_branch({remembers, false});
    builder_.add(std::move(finish), finishing);
    builder_.end_block();
    builder_.add_seldom({remembers},
                        [&] { add_summarised("run from those summaries, if the step has not forgotten the guesses"); });
  }

  void add_summarised(std::string_view purpose) {
    const Cuts cuts = summarised_on_cpu(builder_, steps_);
    Nest nest(builder_.request, builder_.plan);
    const skeletons::Stretches skeleton = for_cpu(nest, lower(nest, cuts, monoid_));
    builder_.add(nest.launch(skeleton, schedule_, rows_ * cuts.count / kernel::widest_square), purpose);
    add_finish();
  }

  void add_on_gpu() {
    const Tuning& tuning = builder_.tuning;
    const Cuts cuts = cut_for_gpu(builder_, rows_, steps_, monoid_);
    Nest nest(builder_.request, builder_.plan);
    const skeletons::Stretches skeleton = lower(nest, cuts, monoid_);
    Traversal& traversal = nest.routine.traversal;
    traversal.lanes = nest.lanes_are_inner() ? nest.aligned_lanes(false) : 1;
    traversal.packs = batch_packs(tuning, nest);
    traversal.threads = static_cast<int>(tuning.stretch_threads);
    const std::int64_t tasks = ceil_div(rows_ * cuts.count, tuning.stretch_threads);
    schedule_.reach = std::min(cuts.length, round_up(tuning.warm_up_steps, unit));
    schedule_.unsettled =
        KernelArgument::address(builder_.add_scratch(DType::boolean, {kernel::stretches::most_rounds}));
    schedule_.looks =
        KernelArgument::address(builder_.add_scratch(DType::uint8, {rows_, sizeof(kernel::stretches::Look)}));
    builder_.add(nest.launch(skeleton, schedule_, tasks), purpose_);

    // A row that skips both of a monoid's rounds finds its records where it has left them.
    const int rounds = !monoid_ ? kernel::stretches::most_rounds - 1 : skeleton.watches ? 2 : 0;
    std::int64_t left = !monoid_ ? cuts.count / tuning.wasted_share : rounds > 0 ? endless : 0;
    if (left > 0) schedule_.earlier = add_records();
    for (std::int64_t round = 1, reach = 1; left > 0 && round <= rounds; ++round) {
      reach = std::min(left, reach * tuning.reach_growth);
      left -= reach;
      std::swap(schedule_.records, schedule_.earlier);
      schedule_.reach = reach;
      add_round(round, tasks);
    }
    builder_.add_finish(rows_ * ceil_div(cuts.count, tuning.stretch_threads), finishing).shared_bytes = sizeof(int);
  }

  PlanBuilder& builder_;
  Recurrence recurrence_;
  Monoid* monoid_;
  std::string_view purpose_;
  std::int64_t rows_;
  std::int64_t steps_;
  Table<ArrayId, BufferId> targets_;
  BufferId has_failed_ = builder_.add_scratch(DType::boolean, {});
  std::int64_t all_record_bytes_ = 0;
  kernel::stretches::Schedule schedule_{};
};

}  // namespace

BufferId schedule_stretches(PlanBuilder& builder, const Recurrence& recurrence, Monoid* monoid,
                            std::string_view purpose) {
  return Stretches(builder, recurrence, monoid, purpose).add();
}

}  // namespace ricci
