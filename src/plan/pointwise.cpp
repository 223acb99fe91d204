// Maps and reductions.

#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {
namespace {

/// None if a range is not fixed.
std::optional<std::int64_t> fixed_count(const Draft& draft, const std::vector<IndexId>& indices) {
  std::vector<Loop> loops;
  for (const IndexId index : indices) {
    if (!draft.program.is_fixed(index)) return std::nullopt;
    loops.push_back({index});
  }
  return iterations(draft, loops);
}

/// Whether the reduce skeleton may take it, and it has at least `items`.
bool suits_skeleton(const Draft& draft, const Expr& expr, std::int64_t items) {
  const Reduce& reduce = *expr.as<Reduce>();
  const bool exact = !is_inexact(expr.type) || needs_items(reduce.reducer);
  return (exact || draft.request.options.regroup) &&
         fixed_count(draft, reduce.indices) >= std::max<std::int64_t>(items, 1);
}

/// The reduction that the statement's kernel is built around.
std::optional<ExprId> main_reduction(const Draft& draft, const Statement& statement) {
  std::optional<ExprId> main;
  for (const Use& use : uses_in(draft.program, statement)) {
    const Expr& expr = draft.program[use.expr];
    if (!expr.as<Reduce>() || !use.guards.empty() || !use.within.empty() || draft.hoisted.contains(use.expr)) continue;
    const bool repeats = any_of(statement.loops, [&](const Loop& loop) {
      return draft.count(loop.index) > 1 && !contains(expr.free, loop.index);
    });
    if (!repeats && suits_skeleton(draft, expr, draft.tuning.reduce_items)) main = use.expr;
  }
  return main;
}

void plan_into(Draft& draft, const Statement& statement, BufferId buffer, const std::optional<Affine>& offset,
               bool speculative) {
  const std::optional<ExprId> reduction = main_reduction(draft, statement);
  hoist_reductions(draft, statement, reduction, speculative);
  Nest nest(draft.request, draft.plan);
  Lowering lowering(draft, nest, speculative);
  for (const Loop& loop : statement.loops) lowering.add_axis({loop.index}, false);
  if (reduction) lowering.reduce_in_skeleton(*reduction);
  nest.set_target(
      lowering.place_of(buffer, offset ? *offset : lowering.offset_of(buffer, statement.subscripts).value()).value());
  const std::string_view purpose = offset ? "compute a reduction ahead" : "";
  if (!reduction) {
    lowering.add_function(Role::value, statement.value);
    return schedule_map(draft, nest, purpose);
  }
  lowering.begin(Role::run);
  lowering.deliver(*reduction);
  lowering.add_function(Role::finish, statement.value, {*reduction});
  schedule_reduce(draft, nest, purpose);
}

class Hoister {
 public:
  Hoister(Draft& draft, const Statement& statement, bool speculative)
      : draft_(draft), program_(draft.program), statement_(statement), speculative_(speculative) {}

  void run(std::optional<ExprId> kept) {
    std::vector<IndexId> gone;
    for (const Use& use : uses_in(program_, statement_)) {
      const auto* const reduce = program_[use.expr].as<Reduce>();
      if (!reduce || use.expr == kept || any_of(use.within, [&](IndexId index) { return contains(gone, index); }))
        continue;
      if (draft_.hoisted.contains(use.expr) || (use.expr != statement_.value && try_hoist(use))) {
        gone.insert(gone.end(), reduce->indices.begin(), reduce->indices.end());
      }
    }
  }

 private:
  bool try_hoist(const Use& use) {
    const Expr& expr = program_[use.expr];
    std::vector<IndexId> kept;
    std::vector<IndexId> omitted;
    for (const Loop& loop : statement_.loops) (contains(expr.free, loop.index) ? kept : omitted).push_back(loop.index);
    for (const IndexId index : use.within) (contains(expr.free, index) ? kept : omitted).push_back(index);
    const auto outputs = fixed_count(draft_, kept);
    const auto repeats = fixed_count(draft_, omitted);
    const auto items = fixed_count(draft_, expr.as<Reduce>()->indices);
    if (!outputs || outputs == 0 || repeats == 0 || *outputs > most_outputs()) return false;

    const bool saves_work = repeats != 1 && (!items || *items >= draft_.tuning.reduce_items);
    const bool gains_threads =
        use.within.empty() && !draft_.can_fail() && suits_skeleton(draft_, expr, draft_.tuning.hoist_items);
    const bool guarded = !use.guards.empty() || !repeats;
    if ((!saves_work && !gains_threads) || (guarded && !is_harmless(use.expr)) ||
        program_.exprs.reads(use.expr, statement_.array))
      return false;
    if (any_of(kept, [&](IndexId index) { return std::abs(draft_.request.sizes.steps(index).step) != 1; }))
      return false;
    hoist(use.expr, kept, guarded);
    return true;
  }

  /// A reduction's results should not take much more memory than the program's own arrays.
  [[nodiscard]] std::int64_t most_outputs() const {
    std::int64_t most = std::int64_t{1} << 24;
    for (const auto& shape : draft_.request.binding.shapes) most = std::max(most, saturating_product(shape));
    return most;
  }

  /// Whether it may run where its guard would have kept it from running.
  [[nodiscard]] bool is_harmless(ExprId id) const {
    return !draft_.can_fail() && !program_.exprs.any_under(id, [&](const Expr& expr) {
      return expr.as<Foreign>() || (expr.as<Reduce>() && !fixed_count(draft_, expr.as<Reduce>()->indices));
    });
  }

  void hoist(ExprId id, const std::vector<IndexId>& kept, bool guarded) {
    Statement part = statement_;
    part.value = id;
    part.filter = draft_.program.always;
    part.subscripts.clear();
    part.loops.clear();
    std::vector<std::int64_t> shape;
    for (const IndexId index : kept) {
      part.loops.push_back({index});
      shape.push_back(draft_.count(index));
    }
    Hoisted result{draft_.add_scratch(program_[id].type, shape), {}};
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      const Steps steps = draft_.request.sizes.steps(kept[axis]);
      const std::int64_t stride = draft_.plan.buffers[result.buffer].strides[axis] * steps.step;
      result.offset.coefficients[kept[axis]] = stride;
      result.offset.constant = Steps{result.offset.constant, -stride, 0}.at(steps.start);
    }
    plan_into(draft_, part, result.buffer, result.offset, speculative_ || guarded);
    draft_.hoisted[id] = std::move(result);
  }

  Draft& draft_;
  const Program& program_;
  const Statement& statement_;
  bool speculative_;
};

}  // namespace

std::int64_t iterations(const Draft& draft, const std::vector<Loop>& loops) {
  std::vector<std::int64_t> counts;
  for (const Loop& loop : loops) counts.push_back(draft.count(loop.index));
  return saturating_product(counts);
}

std::int64_t iterations(const Draft& draft, const std::vector<Row>& rows) {
  std::vector<Loop> loops;
  for (const Row& row : rows) loops.push_back({row[0]});
  return iterations(draft, loops);
}

bool has_plain_target(Draft& draft, const Statement& statement) {
  const std::vector<std::int64_t>& shape = draft.request.binding.shapes[statement.array];
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!draft.request.sizes.always_within(statement.subscripts[axis], shape[axis])) return false;
  }
  return all_of(statement.loops, [&](const Loop& loop) { return draft.program.is_fixed(loop.index); });
}

void hoist_reductions(Draft& draft, const Statement& statement, std::optional<ExprId> kept, bool speculative) {
  if (draft.tuning.plain == 0) Hoister(draft, statement, speculative).run(kept);
}

bool plan_pointwise(Draft& draft, const Statement& statement) {
  const bool regrouped = statement.value != draft.program.statements[draft.statement].value &&
                         is_inexact(draft.program[statement.value].type);
  if (!draft.program.exprs.is_true(statement.filter) || !has_plain_target(draft, statement) ||
      (regrouped && !draft.request.options.regroup))
    return false;
  if (main_reduction(draft, statement) || !plan_ragged(draft, statement))
    plan_into(draft, statement, draft.buffers[statement.array], std::nullopt, false);
  return true;
}

}  // namespace ricci
