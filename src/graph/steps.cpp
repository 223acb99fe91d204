#include "graph/steps.hpp"

#include "classify/algebra.hpp"
#include "graph/extents.hpp"
#include "graph/hazards.hpp"

namespace ricci {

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
  const std::int64_t count = iterations(builder, rows);
  auto recurrence = find_recurrence(builder.program, builder.request.sizes, region, time, rows, kept, outer,
                                    count >= tuning.wide_state_rows ? budget::wide_step_items : budget::step_items);
  if (!recurrence) return std::nullopt;

  // A block's long reductions are parallel work, which a few rows cannot do without.
  const bool starves = (region.size() > 1 || builder.program.indices[time.index].steps_block) &&
                       count < tuning.serial_rows &&
                       any_of(recurrence->edge.values, [&](ExprId id) { return builder.terms.has_reduction(id); });
  if (!starves) return std::move(*recurrence);
  return Obstacle{"each step of the block has a reduction", "compute one that does not read the state before the block"};
}

bool is_scan(PlanBuilder& builder, const Recurrence& recurrence) {
  if (builder.count(recurrence.time.index) < builder.tuning.scan_steps ||
      fixed_count(builder, recurrence.rows) >= builder.tuning.serial_rows)
    return false;
  std::vector<ExprId> state;
  for (const Recurrence::Held& held : recurrence.held) state.push_back(held.load);
  return std::holds_alternative<Algebra>(
      find_algebra(builder.program, state, recurrence.steady.next, recurrence.time.index));
}

}  // namespace ricci
