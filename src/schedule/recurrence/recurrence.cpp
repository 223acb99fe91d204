// Recurrences and blocks whose state fits in registers.

#include "schedule/recurrence/recurrence.hpp"
#include "graph/extents.hpp"
#include "graph/hazards.hpp"
#include "lower/step_lowering.hpp"
#include "schedule/pointwise/checks.hpp"
#include "schedule/pointwise/copies.hpp"
#include "schedule/pointwise/pointwise.hpp"
#include "schedule/recurrence/cascade.hpp"
#include "schedule/recurrence/step_schedule.hpp"
#include "schedule/recurrence/stretches.hpp"

namespace ricci {
namespace {

constexpr std::string_view guessing =
    "has no summary, so each stretch starts from a guess, and counts only if that proves right";

void note_step(PlanBuilder& builder, const Recurrence& recurrence, std::string_view step) {
  builder.note(builder.statement,
               concat("along ", builder.program.indices[recurrence.time.index].name, ", the step ", step));
}

/// The totals of each part of each row. The parts are the slowest axis, as only the schedule will say how many there
/// are.
class PartialTotals {
 public:
  PartialTotals(PlanBuilder& builder, const Recurrence& recurrence) : builder_(builder), recurrence_(recurrence) {
    for (std::size_t k = recurrence.order(); k < recurrence.held.size(); ++k)
      buffers_.push_back(builder.add_scratch(builder.program[recurrence.held[k].load].type, {1, rows()}));
  }

  [[nodiscard]] std::vector<Stored> parts() const {
    std::vector<Stored> stored;
    for (const BufferId buffer : buffers_)
      stored.push_back({buffer, builder_.request.sizes.affine(row_number()).value()});
    return stored;
  }

  /// Plans the nest that folds them into the recurrence's targets.
  void combine(std::int64_t parts) {
    ProgramBuilder& terms = builder_.terms;
    std::vector<Statement> nest;
    for (std::size_t k = 0; k < buffers_.size(); ++k) {
      const auto& [op, store] = recurrence_.totals[k];
      builder_.plan.buffers[buffers_[k]].shape[0] = parts;
      const IndexId part = terms.add_index(parts);
      const ExprId item = terms.load(builder_.add_array(buffers_[k]), {terms.exprs.index(part), row_number()});
      const Reducer reducer = op == Op::add ? Reducer::sum : op == Op::min ? Reducer::min : Reducer::max;
      const ExprId total =
          make_reduce(builder_.program, {reducer, {part}, op == Op::add}, item, builder_.program.always);
      const ExprId start = recurrence_.held[recurrence_.order() + k].start;
      nest.push_back(
          terms.statement(store.array, store.subscripts, terms.exprs.apply(op, start, total), recurrence_.rows));
      builder_.verify(nest.back(), "totals");
    }
    if (!nest.empty()) plan_nest(builder_, nest, "combine the totals of its parts");
  }

 private:
  [[nodiscard]] std::int64_t rows() const { return fixed_count(builder_, recurrence_.rows).value(); }

  [[nodiscard]] ExprId row_number() const {
    Exprs& exprs = builder_.program.exprs;
    ExprId number = exprs.integer(0);
    for (const IndexId row : recurrence_.rows) {
      number = exprs.apply(Op::add, exprs.apply(Op::multiply, number, exprs.given(builder_.count(row))),
                           builder_.terms.position_of(row));
    }
    return number;
  }

  PlanBuilder& builder_;
  const Recurrence& recurrence_;
  std::vector<BufferId> buffers_;
};

void describe_algebra(ScanConfig& config, const Algebra& algebra, DType type, std::size_t order, bool gpu) {
  const bool linear = algebra.family == Algebra::Family::linear;
  const bool associative = algebra.family == Algebra::Family::associative;
  config.type = type;
  if (associative) config.reducer = facts_of(algebra.op).name;
  config.algebra = linear ? "linear" : associative ? "associative" : "clamped";
  config.constant_scale = linear && algebra.is_constant;
  config.only_scales = linear && algebra.only_scales;
  config.guarded = linear ? is_inexact(type) && !algebra.only_adds : !associative || algebra.converts;

  const std::int64_t wide = !is_inexact(type) ? 8 : type == DType::float64 && !config.guarded ? 8 : 2 * bytes_of(type);
  const auto count = static_cast<std::int64_t>(order);
  const std::int64_t words = linear ? count * (count + 1) * wide / 8 + ceil_div(count, 2) : associative ? 2 : 4;
  config.run_bytes = static_cast<int>(8 * words);
  config.status_bytes =
      static_cast<int>(gpu ? 16 * ceil_div(words + ceil_div(words, 31), 2)
                           : round_up(8 + count * std::max<std::int64_t>(wide, 8), hardware::line_bytes));
}

void schedule_in_order(PlanBuilder& builder, const Recurrence& recurrence, Obstacle obstacle,
                       std::string_view purpose) {
  if (!recurrence.held.empty()) builder.plan.obstacles.emplace(builder.statement, std::move(obstacle));
  Nest nest(builder.request, builder.plan);
  const ScanConfig plain = lower_recurrence(builder, nest, recurrence, nullptr, builder.buffers, {.reads_packs = true});
  schedule_serial_rows(builder, nest, plain, recurrence.head, purpose);
}

/// `recurrence` is `whole` with its totals apart.
void schedule_with_algebra(PlanBuilder& builder, const Recurrence& whole, const Recurrence& recurrence,
                           const Algebra& algebra, std::string_view purpose) {
  const std::size_t order = recurrence.order();
  const Table<ArrayId, BufferId> targets = builder.buffers;
  const DType type = builder.program[recurrence.held[0].load].type;
  ScanConfig described;
  describe_algebra(described, algebra, type, order, builder.is_gpu());
  // A half's own rounding hides where stretches meet, and a float64 has no cheap wider type.
  const auto shows_it = [&](const Recurrence::Store& store) {
    return !is_half(builder.program.arrays[store.array].type);
  };
  const bool steers =
      !is_exact(algebra, type) && component_of(type) == DType::float32 && any_of(recurrence.stores, shows_it);
  Nest serial(builder.request, builder.plan);
  lower_recurrence(builder, serial, whole, nullptr, targets);
  const bool scans = scan_pays(builder, serial, described.run_bytes);
  if (!scans && !(steers && builder.program.is_stretch))
    return schedule_in_order(builder, whole, {"a scan would not pay at these sizes"}, purpose);

  // The old values must still be there for a run again in order, and for a first tile that the last one overtakes.
  for (const ArrayId array : recurrence.rereads) {
    const auto loses_them = [&](const Recurrence::Store& store) {
      return store.array == array && (described.guarded || (store.once && builder.is_gpu()));
    };
    if (scans && any_of(recurrence.stores, loses_them))
      builder.buffers[array] =
          snapshot(builder, targets[array], builder.plan.buffers[targets[array]].type, "keep the old values");
  }
  Nest nest(builder.request, builder.plan);
  PartialTotals totals(builder, recurrence);
  ScanConfig config = lower_recurrence(builder, nest, recurrence, &algebra, targets, {steers, false, totals.parts()});
  builder.buffers = targets;
  describe_algebra(config, algebra, type, order, builder.is_gpu());
  if (!scans) return schedule_serial_rows(builder, nest, config, recurrence.head, purpose);
  totals.combine(schedule_scan(builder, nest, config, recurrence.head, purpose));
}

/// Runs the steps in stretches, and only if one has failed, the region as the loop that it is.
void plan_with_late_faults(PlanBuilder& builder, const Region& region, const Recurrence& recurrence) {
  std::map<ArrayId, BufferId> before;
  for (const Recurrence::Store& store : recurrence.stores) {
    const BufferId buffer = builder.buffers[store.array];
    if (!before.contains(store.array) && (builder.is_visible(store.array) || recurrence.rereads.contains(store.array)))
      before[store.array] = snapshot(builder, buffer, builder.plan.buffers[buffer].type, "keep the old values");
  }
  const auto monoid = monoid_of(builder, recurrence);
  note_step(builder, recurrence, monoid ? "is " + monoid->description : std::string(guessing));
  const BufferId has_failed = schedule_stretches(builder, recurrence, monoid.get(), {});

  const Table<ArrayId, BufferId> homes = builder.buffers;
  builder.add_seldom({has_failed}, [&] {
    for (const auto& [array, old] : before) {
      copy_buffer(builder, old, homes[array], "put the old values back, if a step has failed");
      // A single statement that fails leaves its target as it was.
      if (!region[0]->block && !builder.defers_faults()) builder.buffers[array] = old;
    }
    std::vector<Statement> statements;
    for (const Statement* statement : region) statements.push_back(*statement);
    builder.program.indices[recurrence.time.index].steps_block
        ? plan_rows_in_threads(builder, statements, recurrence.time,
                               find_rows(builder.program, builder.request.sizes, region))
        : plan_as_written(builder, statements[0], recurrence.rows);
    builder.last_launch().purpose = "find the first fault in order, if there is one";
  });
  builder.buffers = homes;
  builder.await_faults();
}

}  // namespace

void schedule_recurrence(PlanBuilder& builder, const Recurrence& whole, std::string_view purpose) {
  const auto note = [&](std::string_view step) {
    if (purpose.empty()) note_step(builder, whole, step);
  };
  Recurrence recurrence = whole;
  const auto found = algebra_of(builder, recurrence);
  const auto* const algebra = std::get_if<Algebra>(&found);
  if (algebra && may_scan(builder, *algebra, recurrence)) {
    note("is " + to_string(*algebra, recurrence.order()));
    return schedule_with_algebra(builder, whole, recurrence, *algebra, purpose);
  }
  if (!whole.held.empty() && whole.lanes == 1 &&
      is_cut(builder, fixed_count(builder, whole.rows).value(), whole.time)) {
    if (const std::vector<Recurrence> parts = as_cascade(builder, whole); !parts.empty()) {
      note(concat("is a cascade of ", parts.size(), " parts"));
      for (const Recurrence& part : parts) schedule_recurrence(builder, part, purpose);
      return;
    }
    const auto monoid = monoid_of(builder, whole);
    const bool never_forgets = algebra && algebra->family == Algebra::Family::linear && algebra->is_constant &&
                               (algebra->only_adds || algebra->only_scales);
    if (monoid || (may_guess(builder, whole) && !never_forgets)) {
      note(monoid ? "is " + monoid->description : std::string(guessing));
      schedule_stretches(builder, whole, monoid.get(), purpose);
      return;
    }
  }
  if (algebra) {
    note("is " + to_string(*algebra, recurrence.order()));
    return schedule_in_order(builder, whole,
                             {"regroup=False keeps its float operations in order", "leave that option out"}, purpose);
  }
  note("has no algebra, because " + std::get<std::string>(found));
  schedule_in_order(builder, whole,
                    {"its step has no algebra, and its rows are not cut into stretches",
                     "only a few long rows are, and not if their state passes through cpp= or decides a range"},
                    purpose);
}

std::optional<Recurrence> recurrence_to_plan(PlanBuilder& builder, const Region& region, Loop time,
                                             const std::set<ArrayId>& kept) {
  auto found = recurrence_of(builder, region, time, kept);
  if (auto* const recurrence = std::get_if<Recurrence>(&found)) return std::move(*recurrence);
  if (const auto& obstacle = std::get<1>(found)) builder.plan.obstacles.emplace(builder.statement, *obstacle);
  return std::nullopt;
}

void check_steps(PlanBuilder& builder, const Region& region, Loop time) {
  if (!can_fail(builder, region)) return;
  const std::size_t first = builder.statement;
  for (const Statement* statement : region) {
    builder.statement = statement->origin;
    Statement whole = *statement;
    if (builder.program.indices[time.index].steps_block) whole.loops.insert(whole.loops.begin(), time);
    if (builder.can_fail()) plan_checks(builder, whole);
  }
  builder.await_faults();
  builder.statement = first;
}

void plan_recurrence(PlanBuilder& builder, const Region& region, const Recurrence& recurrence) {
  if (recurrence.edge.fails) return plan_with_late_faults(builder, region, recurrence);
  check_steps(builder, region, recurrence.time);
  if (!recurrence.stores.empty()) schedule_recurrence(builder, recurrence);
}

}  // namespace ricci
