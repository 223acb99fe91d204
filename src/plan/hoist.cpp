// Reductions that get launches of their own, ahead of their statement.

#include "plan/pointwise.hpp"
#include "plan/sides.hpp"

namespace ricci {
namespace {

class Hoister {
 public:
  Hoister(Draft& draft, const Statement& statement, bool speculative)
      : draft_(draft), program_(draft.program), statement_(statement), speculative_(speculative) {}

  void run(const std::vector<ExprId>& kept) {
    offer_reductions(program_, statement_, [&](const Use& use) {
      return !contains(kept, use.expr) && (draft_.hoisted.contains(use.expr) || try_hoist(use));
    });
  }

 private:
  bool try_hoist(const Use& use) {
    const Expr& expr = program_[use.expr];
    std::vector<IndexId> kept;
    std::vector<IndexId> omitted;
    for (const Loop& loop : statement_.loops) (contains(expr.free, loop.index) ? kept : omitted).push_back(loop.index);
    for (const IndexId index : use.within) (contains(expr.free, index) ? kept : omitted).push_back(index);
    const auto repeats = fixed_count(draft_, omitted);
    const auto items = fixed_count(draft_, expr.as<Reduce>()->indices);
    if (!can_store(draft_, kept) || repeats == 0) return false;

    const bool saves_work = repeats != 1 && (!items || *items >= draft_.tuning.reduce_items);
    const bool gains_tiles = is_contraction(program_, expr) && suits_tiles(draft_, expr, draft_.tuning.unroll_items);
    const bool gains_threads =
        use.expr != statement_.value && (gains_tiles || suits_skeleton(draft_, expr, draft_.tuning.hoist_items));
    const bool guarded = !use.guards.empty() || !repeats;
    if ((!saves_work && !gains_threads) || (guarded && !is_harmless(draft_, use.expr)) ||
        program_.exprs.reads(use.expr, statement_.array))
      return false;
    draft_.hoisted[use.expr] = store_ahead(draft_, statement_, use.expr, expr.type, kept, speculative_ || guarded);
    return true;
  }

  Draft& draft_;
  const Program& program_;
  const Statement& statement_;
  bool speculative_;
};

}  // namespace

std::int64_t most_outputs(const Draft& draft) {
  std::int64_t most = std::int64_t{1} << 24;
  for (const auto& shape : draft.request.binding.shapes) most = std::max(most, saturating_product(shape));
  return most;
}

bool is_harmless(const Draft& draft, ExprId id) {
  return !draft.can_fail() && !draft.program.exprs.any_under(id, [&](const Expr& expr) {
    return expr.as<Foreign>() || (expr.as<Reduce>() && !fixed_count(draft, expr.as<Reduce>()->indices));
  });
}

bool can_store(const Draft& draft, const std::vector<IndexId>& indices) {
  const auto count = fixed_count(draft, indices);
  return count > 0 && *count <= most_outputs(draft) &&
         all_of(indices, [&](IndexId index) { return std::abs(draft.request.sizes.steps(index).step) == 1; });
}

Stored add_storage(Draft& draft, DType type, const std::vector<IndexId>& indices) {
  std::vector<std::int64_t> shape;
  for (const IndexId index : indices) shape.push_back(draft.count(index));
  Stored result{draft.add_scratch(type, shape), {}};
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Steps steps = draft.request.sizes.steps(indices[axis]);
    const std::int64_t stride = draft.plan.buffers[result.buffer].strides[axis] * steps.step;
    result.offset.coefficients[indices[axis]] = stride;
    add_wrapping(result.offset.constant, -stride, steps.start);
  }
  return result;
}

Stored store_ahead(Draft& draft, const Statement& statement, ExprId id, DType type, const std::vector<IndexId>& indices,
                   bool speculative) {
  Assignment part{statement, add_storage(draft, type, indices), speculative,
                  draft.program[id].as<Reduce>() ? "compute a reduction ahead" : "lay a factor out as a matrix"};
  part.statement.value = id;
  part.statement.filter = draft.program.always;
  part.statement.subscripts.clear();
  part.statement.loops.clear();
  for (const IndexId index : indices) part.statement.loops.push_back({index});
  draft.verify(part.statement, "hoist");
  plan_assignment(draft, part);
  return part.target;
}

void hoist_reductions(Draft& draft, const Statement& statement, const std::vector<ExprId>& kept, bool speculative) {
  // Where a statement can fail, `tabulate` has done this, and has kept the order of its faults.
  if (draft.tuning.plain == 0 && !draft.can_fail()) Hoister(draft, statement, speculative).run(kept);
}

}  // namespace ricci
