#include "rewrite/invariants.hpp"

#include "graph/cost.hpp"
#include "graph/extents.hpp"
#include "graph/matrix_factors.hpp"
#include "graph/reductions.hpp"
#include "graph/shape.hpp"

namespace ricci {
namespace {

/// Finds the largest parts that are costly, and the same along some of the loops around them.
class InvariantFinder {
 public:
  explicit InvariantFinder(PlanBuilder& builder) : builder_(builder), program_(builder.program) {}

  void visit(ExprId id, std::vector<IndexId> around) {
    const Expr& expr = program_[id];
    if (expr.uniform() || !seen_.insert(id).second) return;
    std::vector<IndexId> own = around;
    std::erase_if(own, [&](IndexId index) { return !contains(expr.free, index); });
    if (own.size() < around.size() && !expr.is_fused() && !builder_.terms.has_reduction(id)) {
      if (arithmetic_in(id) >= budget::invariant_weight && can_store(builder_, own) && is_harmless(builder_, id))
        found[id] = own;
      return;
    }
    if (const auto* reduce = expr.as<Reduce>())
      around.insert(around.end(), reduce->indices.begin(), reduce->indices.end());
    for (const ExprId operand : expr.operands) visit(operand, around);
  }

  void pass_over(ExprId id) { seen_.insert(id); }

  std::map<ExprId, std::vector<IndexId>> found;  ///< with the indices that each depends on

 private:
  [[nodiscard]] double arithmetic_in(ExprId root) const {
    std::set<ExprId> parts = {root};
    program_.exprs.for_each_under(root,
                                  [&](const Expr& part) { parts.insert(part.operands.begin(), part.operands.end()); });
    double weight = 0;
    for (const ExprId id : parts) weight += program_[id].as<Load>() ? 0 : weight_of(builder_, id);
    return weight;
  }

  PlanBuilder& builder_;
  const Program& program_;
  std::set<ExprId> seen_;
};

/// The nest, after those that store its invariants.
Graph with_invariants(PlanBuilder& builder, const Group& nest) {
  const Statement all = together(builder.program, nest.statements);
  InvariantFinder finder(builder);
  if (work_of(builder, all) >= static_cast<double>(builder.tuning.special_work)) {
    // Such a tile lays its own factors out, in the types of its instructions.
    const auto shape = builder.terms.has_reduction(all.value) ? shape_of(builder, nest.statements) : std::nullopt;
    if (shape && shape->tile && find_matrix_factors(builder, nest.statements, *shape->tile))
      finder.pass_over(shape->tile->pairs[0].reduction);
    for (const Statement& statement : nest.statements) finder.visit(statement.value, indices_of(statement.loops));
  }
  if (finder.found.empty() || finder.found.size() > budget::partners) return {nest};

  Graph parts;
  std::map<ExprId, ExprId> loads;
  double cost = 0;
  for (const auto& [id, indices] : finder.found) {
    const Statement made = builder.store_ahead(all, id, indices, builder.program[id].type);
    loads[id] = builder.terms.load(made.array, made.subscripts);
    parts.push_back({.kind = Group::Kind::nest,
                     .statements = {made},
                     .reads = Reads::speculative,
                     .origin = nest.origin,
                     .purpose = "compute what its points share ahead"});
    cost += estimate(builder, parts.back()).cost + static_cast<double>(builder.tuning.launch_bytes);
  }
  Rewrite loading = replacing(builder.program, loads);
  for (Statement& statement : parts.emplace_back(nest).statements) loading(statement);
  cost += estimate(builder, parts.back()).cost;
  return cost < budget::clear_gain * estimate(builder, nest).cost ? parts : Graph{nest};
}

}  // namespace

std::optional<Graph> store_invariants(PlanBuilder& builder, const Graph& groups, const Scope& /*scope*/) {
  Graph result;
  for (const Group& group : groups) {
    if (group.kind == Group::Kind::nest && group.column_sums.empty()) {
      std::ranges::move(with_invariants(builder, group), std::back_inserter(result));
    } else {
      result.push_back(group);
    }
  }
  return result.size() > groups.size() ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace ricci
