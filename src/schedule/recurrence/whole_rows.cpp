#include "schedule/recurrence/whole_rows.hpp"

#include "graph/extents.hpp"
#include "lower/step_lowering.hpp"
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
  [[nodiscard]] std::int64_t rows() const { return points_of(builder_, recurrence_.rows); }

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

void schedule_in_order(PlanBuilder& builder, const Recurrence& recurrence, Obstacle obstacle,
                       std::string_view purpose) {
  if (!recurrence.held.empty()) builder.plan.obstacles.emplace(builder.statement, std::move(obstacle));
  Nest nest(builder.request, builder.plan);
  const ScanConfig plain = lower_recurrence(builder, nest, recurrence, nullptr, builder.buffers, {.reads_packs = true});
  schedule_serial_rows(builder, nest, plain, recurrence.head, purpose);
}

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

}  // namespace ricci
