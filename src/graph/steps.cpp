#include "graph/steps.hpp"

#include "classify/totals.hpp"
#include "graph/cost.hpp"
#include "graph/extents.hpp"
#include "graph/hazards.hpp"
#include "graph/lanes.hpp"

namespace ricci {
namespace {

/// Of functions such as exp, in one step.
std::int64_t calls_in(Exprs& exprs, const std::vector<ExprId>& values) {
  std::int64_t calls = 0;
  exprs.for_each_under(exprs.make(Sequence{}, exprs[values.back()].type, values),
                       [&](const Expr& expr) { calls += is_call(expr) && !expr.uniform() ? 1 : 0; });
  return calls;
}

}  // namespace

std::vector<Loop> serial_loops(const Statement& statement, const std::vector<Row>& rows,
                               const std::vector<IndexId>& independent) {
  std::vector<Loop> serial = statement.loops;
  std::erase_if(serial,
                [&](const Loop& loop) { return is_row(rows, loop.index) || contains(independent, loop.index); });
  return serial;
}

std::variant<Recurrence, std::optional<Obstacle>> recurrence_of(PlanBuilder& builder, const Region& region, Loop time,
                                                                const std::set<ArrayId>& kept) {
  const Tuning& tuning = builder.tuning;
  if (!has_early_faults(builder, region))
    return Obstacle{"what it writes, or a range that varies, decides whether a subscript is in bounds"};
  const auto outer = builder.stepping ? std::optional(builder.stepping->index) : std::nullopt;
  std::vector<Row> rows = find_rows(builder.program, builder.request.sizes, region, time.index);
  std::erase_if(rows, [&](const Row& row) { return row[0] == outer; });
  const auto find = [&](const Region& statements, const std::vector<Row>& own) {
    const auto with_items = [&](std::int64_t items) {
      return find_recurrence(builder.program, builder.request.sizes, statements, time, own, kept, outer, items);
    };
    if (iterations(builder, own) < tuning.wide_state_rows) return with_items(budget::step_items);
    auto wide = with_items(budget::wide_step_items);
    return wide && calls_in(builder.program.exprs, wide->steady.values) > tuning.step_calls
               ? with_items(budget::step_items)
               : wide;
  };
  const auto laned = with_lanes(builder, region, time.index, rows);
  auto recurrence = laned ? find(region_of(laned->statements), laned->rows) : std::nullopt;
  // One lane could write an element before another has read it.
  if (recurrence && !any_of(recurrence->stores, [&](const Recurrence::Store& store) {
        return !store.once && recurrence->rereads.contains(store.array);
      })) {
    recurrence->lanes = builder.count(recurrence->rows.back());
  } else {
    recurrence = find(region, rows);
  }
  if (!recurrence) return std::nullopt;

  // A block's long reductions are parallel work, which a few rows cannot do without.
  const bool starves = (region.size() > 1 || builder.program.indices[time.index].steps_block) &&
                       iterations(builder, rows) < tuning.serial_rows &&
                       any_of(recurrence->edge.values, [&](ExprId id) { return builder.terms.has_reduction(id); });
  if (!starves) return std::move(*recurrence);
  return Obstacle{"each step of the block has a reduction",
                  "compute one that does not read the state before the block"};
}

std::variant<Algebra, std::string> algebra_of(PlanBuilder& builder, Recurrence& recurrence) {
  if (recurrence.lanes > 1) return "each row's state is shared out between threads";
  const auto find = [&](const Recurrence& own) {
    std::vector<ExprId> state;
    for (std::size_t k = 0; k < own.order(); ++k) state.push_back(own.held[k].load);
    return find_algebra(builder.program, state, {own.steady.next.begin(), own.steady.next.begin() + std::ssize(state)},
                        own.time.index);
  };
  const auto has_unit_steps = [&](IndexId row) { return std::abs(builder.request.sizes.steps(row).step) == 1; };
  // A total costs far less beside a scan than as one more value of its state.
  const auto apart = !builder.program.is_stretch && all_of(recurrence.rows, has_unit_steps)
                         ? with_totals_apart(builder.program, recurrence, builder.request.options.regroup)
                         : std::nullopt;
  if (apart) {
    if (auto found = find(*apart); std::holds_alternative<Algebra>(found)) {
      recurrence = *apart;
      return found;
    }
  }
  return find(recurrence);
}

bool is_scan(PlanBuilder& builder, Recurrence recurrence) {
  return builder.count(recurrence.time.index) >= builder.tuning.scan_steps &&
         fixed_count(builder, recurrence.rows) < builder.tuning.serial_rows &&
         std::holds_alternative<Algebra>(algebra_of(builder, recurrence));
}

}  // namespace ricci
