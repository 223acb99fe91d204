#include "schedule/recurrence/stretches.hpp"

#include "graph/extents.hpp"
#include "lower/step_lowering.hpp"
#include "schedule/pointwise/copies.hpp"
#include "schedule/recurrence/own_steps.hpp"
#include "schedule/recurrence/summaries.hpp"

namespace ricci {
namespace {

using kernel::stretches::unit;

/// With an odd number of units in each, stretches do not compete for the same sets of a cache.
std::int64_t odd_units(std::int64_t most_steps) { return (std::max<std::int64_t>(most_steps / unit - 1, 0) | 1) * unit; }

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
  const std::int64_t threads = builder.request.target.multiprocessors * tuning.stretch_threads;
  const std::int64_t fair = std::min(rows * steps / threads, steps / tuning.wasted_share / 2);
  const std::int64_t length = odd_units(std::max(fair, monoid ? tuning.summary_steps : tuning.stretch_steps) + unit);
  const std::int64_t covered = (steps - 1) / unit * unit;
  return {ceil_div(covered, length), length, 1, length, covered};
}

/// All spans are whole, and fill the lanes. Where summaries end decides a result's bits, so threads have no say in that.
Cuts cut_for_cpu(const PlanBuilder& builder, std::int64_t rows, std::int64_t steps, const Monoid* monoid) {
  const Tuning& tuning = builder.tuning;
  const std::int64_t lane_steps = (steps - 1) / kernel::widest_square;
  if (monoid) {
    const std::int64_t longest = odd_units(std::min(lane_steps / 2, 2 * tuning.summary_steps));
    std::int64_t length = longest;
    for (std::int64_t other = longest; 2 * other > longest; other -= 2 * unit)
      length = lane_steps % other < lane_steps % length ? other : length;
    const std::int64_t count = lane_steps / length * kernel::widest_square;
    return {count, length, 1, length, count * length};
  }
  const std::int64_t threads = ceil_div(builder.request.target.multiprocessors, rows);
  const std::int64_t tasks = std::min(lane_steps / unit, std::clamp<std::int64_t>(lane_steps / tuning.span_steps, std::min<std::int64_t>(threads, 2), threads));
  const std::int64_t span_steps = odd_units(lane_steps / tasks);
  const std::int64_t length = odd_units(std::min(tuning.stretch_steps, span_steps / 4));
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

int record_bytes(const ScanConfig& config) {
  int widest = 1;
  for (int k = 0; k < config.order; ++k) widest = std::max(widest, bytes_of(config.state[k]));
  return (2 * config.order + 1) * widest;
}

class StretchLaunches {
 public:
  StretchLaunches(PlanBuilder& builder, Nest& nest, const skeletons::Stretches& skeleton, const Cuts& cuts, std::int64_t head)
      : builder_(builder),
        nest_(nest),
        skeleton_(skeleton),
        cuts_(cuts),
        rows_(nest.outer_count()),
        has_failed_(builder.add_scratch(DType::boolean, {})),
        schedule_{.head = head,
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
                  .has_failed = KernelArgument::address(has_failed_)} {}

  BufferId add(std::string_view purpose) {
    builder_.is_gpu() ? add_on_gpu(purpose) : add_on_cpu(purpose);
    builder_.add_finish(rows_, "run the stretches that still do not meet again, in order").reschedule(schedule_);
    return has_failed_;
  }

 private:
  KernelArgument add_records() {
    return KernelArgument::address(builder_.add_scratch(DType::uint8, {rows_ * cuts_.count * skeleton_.record_bytes}));
  }

  void add_round(std::int64_t round, std::int64_t tasks) {
    schedule_.round = round;
    Launch& launch = builder_.add_finish(tasks, "run the stretches that do not meet again");
    launch.entry = "run";
    launch.reschedule(schedule_);
  }

  void add_on_cpu(std::string_view purpose) {
    nest_.put_lanes_on_inner();
    schedule_.reach = std::max<std::int64_t>(2, cuts_.covered / builder_.tuning.wasted_share / cuts_.length);
    const std::int64_t tasks = rows_ * cuts_.count / cuts_.span / kernel::widest_square;
    builder_.add(nest_.launch(skeleton_, schedule_, tasks), purpose);
    if (skeleton_.guesses) add_round(1, tasks);
  }

  void add_on_gpu(std::string_view purpose) {
    const Tuning& tuning = builder_.tuning;
    Traversal& traversal = nest_.routine.traversal;
    traversal.lanes = nest_.lanes_are_inner() ? nest_.aligned_lanes(false) : 1;
    traversal.packs = nest_.weight() > tuning.light_weight ? 1 : 2;
    traversal.threads = static_cast<int>(tuning.stretch_threads);
    const std::int64_t tasks = ceil_div(rows_ * cuts_.count, tuning.stretch_threads);
    schedule_.reach = std::min(cuts_.length, round_up(tuning.warm_up_steps, unit));
    schedule_.unsettled = KernelArgument::address(builder_.add_scratch(DType::boolean, {kernel::stretches::most_rounds}));
    builder_.add(nest_.launch(skeleton_, schedule_, tasks), purpose);

    std::int64_t left = skeleton_.guesses ? cuts_.count / tuning.wasted_share : 0;
    std::array records = {KernelArgument(schedule_.records), left > 0 ? add_records() : KernelArgument{}};
    for (std::int64_t round = 1, reach = 1; left > 0 && round < kernel::stretches::most_rounds; ++round) {
      reach = std::min(left, reach * tuning.reach_growth);
      left -= reach;
      std::swap(records[0], records[1]);
      schedule_.reach = reach;
      schedule_.records = records[0];
      schedule_.earlier = records[1];
      add_round(round, tasks);
    }
  }

  PlanBuilder& builder_;
  Nest& nest_;
  skeletons::Stretches skeleton_;
  Cuts cuts_;
  std::int64_t rows_;
  BufferId has_failed_;
  kernel::stretches::Schedule schedule_;
};

}  // namespace

BufferId schedule_stretches(PlanBuilder& builder, Recurrence recurrence, Monoid* monoid, std::string_view purpose) {
  const Cuts cuts = (builder.is_gpu() ? cut_for_gpu : cut_for_cpu)(builder, fixed_count(builder, recurrence.rows).value(),
                                                                 builder.count(recurrence.time.index), monoid);
  if (monoid) start_from_summaries(builder, recurrence, *monoid, cuts.count, cuts.length);
  const bool can_fail = recurrence.edge.fails.has_value();
  if (can_fail) hold_faults(builder, recurrence);

  // A stretch may run twice.
  std::map<ArrayId, BufferId> homes;
  for (const Recurrence::Store& store : recurrence.stores) {
    if (!store.once && recurrence.rereads.contains(store.array)) homes[store.array] = builder.buffers[store.array];
  }
  const Table<ArrayId, BufferId> targets = builder.buffers;
  for (const auto& [array, home] : homes)
    builder.buffers[array] = snapshot(builder, home, builder.plan.buffers[home].type, "keep the old values");
  Nest nest(builder.request, builder.plan);
  const ScanConfig config = lower_recurrence(builder, nest, recurrence, nullptr, targets);
  builder.buffers = targets;

  const skeletons::Stretches skeleton{config, !monoid, !monoid || monoid->is_exact, can_fail, record_bytes(config)};
  const BufferId has_failed = StretchLaunches(builder, nest, skeleton, cuts, recurrence.head).add(purpose);
  if (builder.is_gpu()) builder.last_launch().shared_bytes = sizeof(int);
  return has_failed;
}

}  // namespace ricci
