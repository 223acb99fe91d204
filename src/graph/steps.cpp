#include "graph/steps.hpp"

#include "classify/state_uses.hpp"
#include "classify/totals.hpp"
#include "graph/extents.hpp"
#include "graph/hazards.hpp"
#include "graph/lanes.hpp"
#include "ir/contents.hpp"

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

bool is_cut(const PlanBuilder& builder, std::int64_t rows, Loop time) {
  return rows <= builder.tuning.stretched_rows && builder.count(time.index) >= builder.tuning.stretched_steps;
}

bool has_dense_rows(const PlanBuilder& builder, const Recurrence& recurrence) {
  return all_of(recurrence.rows, [&](IndexId row) { return std::abs(builder.request.sizes.steps(row).step) == 1; });
}

bool may_guess(const PlanBuilder& builder, const Recurrence& recurrence) {
  const Program& program = builder.program;
  StateUses uses(program.exprs, recurrence.state());
  const auto is_risky = [&](const Expr& expr) { return has_varying_range(program, expr) || expr.as<Foreign>(); };
  return !any_of(recurrence.edge.values,
                 [&](ExprId id) { return uses.any(id) && program.exprs.any_under(id, is_risky); });
}

std::unique_ptr<Monoid> monoid_of(PlanBuilder& builder, const Recurrence& recurrence) {
  if (!has_dense_rows(builder, recurrence) || !may_guess(builder, recurrence)) return nullptr;
  // Each probe is one more row.
  std::int64_t room = 4 * builder.tuning.stretched_rows / points_of(builder, recurrence.rows);
  // A CPU's compiler makes no vectors of branches on booleans, so each probe needs a thread to make up for it.
  if (!builder.is_gpu() &&
      any_of(recurrence.state(), [&](ExprId id) { return builder.program[id].type == DType::boolean; }))
    room = std::min<std::int64_t>(room, builder.request.target.multiprocessors - 2);
  return find_monoid(builder.program, builder.request.sizes, recurrence,
                     {std::min(builder.tuning.most_probes, room), builder.request.options.regroup,
                      !recurrence.edge.fails, !builder.is_gpu()});
}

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
  const auto outer = builder.stepping ? std::optional(builder.stepping->index) : std::nullopt;
  std::vector<Row> rows = find_rows(builder.program, builder.request.sizes, region, time.index);
  std::erase_if(rows, [&](const Row& row) { return row[0] == outer; });
  const bool is_long = builder.program.is_fixed(time.index) && is_cut(builder, iterations(builder, rows), time);
  const bool fails_late = !has_early_faults(builder, region);
  const Obstacle late{"what it writes, or a range that varies, decides whether a subscript is in bounds"};
  const auto writes_half = [&](const Statement* one) { return is_half(builder.program.arrays[one->array].type); };
  if (fails_late && (!is_long || outer || has_varying_ranges(builder.program, region) || any_of(region, writes_half)))
    return late;
  const auto find = [&](const Region& statements, const std::vector<Row>& own) {
    const auto with_items = [&](std::int64_t items) {
      return find_recurrence(builder.program, builder.request.sizes, statements, time, own, kept,
                             {outer, items, (is_long ? 2 : 1) * budget::step_stores, fails_late});
    };
    if (iterations(builder, own) < tuning.wide_state_rows) return with_items(budget::step_items);
    auto wide = with_items(budget::wide_step_items);
    return wide && calls_in(builder.program.exprs, wide->steady.values) > tuning.step_calls
               ? with_items(budget::step_items)
               : wide;
  };
  auto laned = fails_late ? std::nullopt : with_lanes(builder, region, time.index, rows);
  if (laned && is_long) {
    if (const auto whole = find(region, rows); whole && monoid_of(builder, *whole)) laned.reset();
  }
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
  if (fails_late && !may_guess(builder, *recurrence)) return late;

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
  if (recurrence.edge.fails) return "its state decides whether a subscript is in bounds";
  const auto find = [&](const Recurrence& own) {
    return find_algebra(builder.program, own.state(), own.next_state(), own.time.index);
  };
  // A total costs far less beside a scan than as one more value of its state.
  const auto apart = !builder.program.is_stretch && has_dense_rows(builder, recurrence)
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
