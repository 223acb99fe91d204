// Blocks whose steps one thread takes, beside others that have steps of their own.

#include "graph/extents.hpp"
#include "lower/lowering.hpp"
#include "schedule/recurrence/recurrence.hpp"

namespace ricci {
namespace {

/// Roughly, the iterations of their statements.
double work_in(const PlanBuilder& builder, std::span<const Item> items) {
  const auto guess = static_cast<double>(builder.tuning.ragged_guess);
  double work = 0;
  for (const Item& item : items) {
    const Control* const control = item.control();
    if (!control) {
      work += builder.program.has_ragged_loop(*item.statement()) ? guess : work_of(builder, *item.statement());
      continue;
    }
    const auto steps =
        builder.program.is_fixed(control->index) ? static_cast<double>(builder.count(control->index)) : guess;
    work += (control->condition ? std::min(steps, guess) : steps) * work_in(builder, control->body);
  }
  return work;
}

/// `work` is that of each thread.
void launch(PlanBuilder& builder, Nest& nest, Lowering& lowering, std::span<const Item> items, double work,
            bool is_alone) {
  const Tuning& tuning = builder.tuning;
  const std::size_t first = builder.statement;
  const bool may_hang = any_control(items, [&](const Control& loop) { return may_never_end(builder, loop); });
  if (may_hang) builder.await_faults_now();
  lowering.begin(Role::run);
  lowering.run_in_thread(items, is_alone);
  builder.statement = first;
  nest.arrange(true);
  const std::int64_t points = nest.outer_count();
  constexpr std::string_view purpose = "a thread for each independent step, which runs the blocks inside it";
  if (builder.is_gpu()) {
    const bool are_few = points < builder.request.target.multiprocessors * tuning.small_threads;
    const std::int64_t threads = are_few ? hardware::warp_size : tuning.small_threads;
    nest.routine.traversal.threads = static_cast<int>(threads);
    builder.add(nest.launch(skeletons::Loop{}, kernel::loop::GpuSchedule{points}, ceil_div(points, threads)),
                points > 1 ? purpose : "");
  } else {
    const auto task = static_cast<double>(tuning.task_items);
    const auto grain = static_cast<std::int64_t>(std::ceil(task / std::min(task, std::max(1.0, work))));
    builder.add(nest.launch(skeletons::Loop{}, kernel::Grain{grain}, ceil_div(points, grain)),
                points > 1 ? purpose : "");
  }
  if (may_hang) builder.await_interruptibly();
}

}  // namespace

void plan_in_threads(PlanBuilder& builder, const Item& block) {
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  std::span<const Item> items(&block, 1);
  for (; items.size() == 1 && items[0].control() && items[0].control()->runner == Runner::threads;
       items = items[0].control()->body)
    lowering.add_axis({items[0].control()->index}, false);
  launch(builder, nest, lowering, items, work_in(builder, items), items.data() == &block);
}

void plan_rows_in_threads(PlanBuilder& builder, const std::vector<Statement>& statements, Loop time,
                          const std::vector<Row>& rows) {
  Nest nest(builder.request, builder.plan);
  Lowering lowering(builder, nest);
  for (const Row& row : rows) {
    lowering.add_axis({row[0]}, false);
    for (const IndexId index : row) lowering.share_axis(index, row[0]);
  }
  const Items block = {Control{{time.index}, {statements.begin(), statements.end()}}};
  launch(builder, nest, lowering, block, work_in(builder, block) / static_cast<double>(iterations(builder, rows)),
         rows.empty());
}

}  // namespace ricci
