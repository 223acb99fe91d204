// Recurrences and blocks whose state fits in registers.

#include "schedule/recurrence/recurrence.hpp"
#include "graph/extents.hpp"
#include "lower/step_lowering.hpp"
#include "schedule/pointwise/checks.hpp"
#include "schedule/pointwise/copies.hpp"
#include "schedule/pointwise/pointwise.hpp"
#include "schedule/recurrence/step_schedule.hpp"

namespace ricci {
namespace {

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

}  // namespace

void schedule_recurrence(PlanBuilder& builder, const Recurrence& whole, std::string_view purpose) {
  Recurrence recurrence = whole;
  const auto found = algebra_of(builder, recurrence);
  const std::size_t order = recurrence.order();
  const auto* const algebra = std::get_if<Algebra>(&found);
  if (purpose.empty()) {
    const std::string step =
        algebra ? "is " + to_string(*algebra, order) : "has no algebra, because " + std::get<std::string>(found);
    builder.note(builder.statement,
                 concat("along ", builder.program.indices[recurrence.time.index].name, ", the step ", step));
  }

  const Table<ArrayId, BufferId> targets = builder.buffers;
  Nest serial(builder.request, builder.plan);
  const auto in_order = [&](Obstacle obstacle) {
    if (!recurrence.held.empty()) builder.plan.obstacles.emplace(builder.statement, std::move(obstacle));
    serial.reset();
    const ScanConfig plain = lower_recurrence(builder, serial, whole, nullptr, targets, {.reads_packs = true});
    schedule_serial_rows(builder, serial, plain, whole.head, purpose);
  };
  if (!algebra) {
    return in_order({"its step has no algebra",
                     "a step that is linear in at most 8 earlier values, a clamped sum or an operator such as max is a "
                     "scan; any other needs many rows"});
  }
  const DType type = builder.program[recurrence.held[0].load].type;
  const bool exact =
      !is_inexact(type) || (algebra->family == Algebra::Family::associative && algebra->op != Op::logaddexp);
  ScanConfig described;
  describe_algebra(described, *algebra, type, order, builder.is_gpu());
  if (!exact && !builder.request.options.regroup)
    return in_order({"regroup=False keeps its float operations in order", "leave that option out"});
  // A half's own rounding hides where stretches meet, and a float64 has no cheap wider type.
  const auto shows_it = [&](const Recurrence::Store& store) {
    return !is_half(builder.program.arrays[store.array].type);
  };
  const bool steers = !exact && component_of(type) == DType::float32 && any_of(recurrence.stores, shows_it);
  lower_recurrence(builder, serial, whole, nullptr, targets);
  const bool scans = scan_pays(builder, serial, described.run_bytes);
  if (!scans && !(steers && builder.program.is_stretch)) return in_order({"a scan would not pay at these sizes"});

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
  ScanConfig config = lower_recurrence(builder, nest, recurrence, algebra, targets, {steers, false, totals.parts()});
  builder.buffers = targets;
  describe_algebra(config, *algebra, type, order, builder.is_gpu());
  if (!scans) return schedule_serial_rows(builder, nest, config, recurrence.head, purpose);
  totals.combine(schedule_scan(builder, nest, config, recurrence.head, purpose));
}

std::optional<Recurrence> recurrence_to_plan(PlanBuilder& builder, const Region& region, Loop time,
                                             const std::set<ArrayId>& kept) {
  auto found = recurrence_of(builder, region, time, kept);
  if (auto* const recurrence = std::get_if<Recurrence>(&found)) return std::move(*recurrence);
  if (const auto& obstacle = std::get<1>(found)) builder.plan.obstacles.emplace(builder.statement, *obstacle);
  return std::nullopt;
}

void plan_recurrence(PlanBuilder& builder, const Region& region, const Recurrence& recurrence) {
  const std::size_t first = builder.statement;
  if (can_fail(builder, region)) {
    for (const Statement* statement : region) {
      builder.statement = statement->origin;
      Statement whole = *statement;
      if (builder.program.indices[recurrence.time.index].steps_block)
        whole.loops.insert(whole.loops.begin(), recurrence.time);
      if (builder.can_fail()) plan_checks(builder, whole);
    }
    builder.await_faults();
  }
  builder.statement = first;
  if (!recurrence.stores.empty()) schedule_recurrence(builder, recurrence);
}

}  // namespace ricci
