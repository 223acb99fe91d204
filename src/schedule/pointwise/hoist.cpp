// Reductions that get launches of their own, ahead of their statement.

#include "graph/contraction_axes.hpp"
#include "graph/reductions.hpp"
#include "schedule/pointwise/pointwise.hpp"

namespace ricci {
namespace {

class Hoister {
 public:
  Hoister(PlanBuilder& builder, const Statement& statement, bool speculative)
      : builder_(builder), program_(builder.program), statement_(statement), speculative_(speculative) {}

  void run(const std::vector<ExprId>& kept) {
    offer_reductions(program_, statement_, [&](const Use& use) {
      return !contains(kept, use.expr) && (builder_.hoisted.contains(use.expr) || try_hoist(use));
    });
  }

 private:
  bool try_hoist(const Use& use) {
    const Expr& expr = program_[use.expr];
    std::vector<IndexId> kept;
    std::vector<IndexId> omitted;
    for (const Loop& loop : statement_.loops) (contains(expr.free, loop.index) ? kept : omitted).push_back(loop.index);
    for (const IndexId index : use.within) (contains(expr.free, index) ? kept : omitted).push_back(index);
    const auto repeats = fixed_count(builder_, omitted);
    const auto items = fixed_count(builder_, expr.as<Reduce>()->indices);
    if (!can_store(builder_, kept) || repeats == 0) return false;

    const bool saves_work = repeats != 1 && (!items || *items >= builder_.tuning.reduce_items);
    const bool gains_tiles =
        is_contraction(program_, expr) && suits_tiles(builder_, expr, builder_.tuning.unroll_items);
    const bool gains_threads =
        use.expr != statement_.value && (gains_tiles || suits_skeleton(builder_, expr, builder_.tuning.hoist_items));
    const bool guarded = !use.guards.empty() || !repeats;
    if ((!saves_work && !gains_threads) || (guarded && !is_harmless(builder_, use.expr)) ||
        program_.exprs.reads(use.expr, statement_.array))
      return false;
    builder_.hoisted[use.expr] = store_ahead(builder_, statement_, use.expr, expr.type, kept, speculative_ || guarded);
    return true;
  }

  PlanBuilder& builder_;
  const Program& program_;
  const Statement& statement_;
  bool speculative_;
};

}  // namespace

Stored store_ahead(PlanBuilder& builder, const Statement& statement, ExprId id, DType type,
                   const std::vector<IndexId>& indices, bool speculative) {
  Assignment part{statement, add_storage(builder, type, indices), speculative,
                  builder.program[id].as<Reduce>() ? "compute a reduction ahead" : "lay a factor out as a matrix"};
  part.statement.value = id;
  part.statement.filter = builder.program.always;
  part.statement.subscripts.clear();
  part.statement.loops.clear();
  for (const IndexId index : indices) part.statement.loops.push_back({index});
  builder.verify(part.statement, "hoist");
  plan_assignment(builder, part);
  return part.target;
}

void hoist_reductions(PlanBuilder& builder, const Statement& statement, const std::vector<ExprId>& kept,
                      bool speculative) {
  // Where a statement can fail, `tabulate` has done this, and has kept the order of its faults.
  if (builder.tuning.plain == 0 && !builder.can_fail()) Hoister(builder, statement, speculative).run(kept);
}

}  // namespace ricci
