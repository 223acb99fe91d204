#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"

namespace ricci {

std::vector<ExprId> reads_under(const Program& program, const std::vector<ExprId>& roots) {
  std::vector<ExprId> reads;
  std::set<ExprId> seen;
  for (std::vector<ExprId> pending(roots.rbegin(), roots.rend()); !pending.empty();) {
    const ExprId id = pending.back();
    const Expr& expr = program[id];
    pending.pop_back();
    if (expr.formula || !seen.insert(id).second) continue;
    if (expr.as<Load>() || expr.as<Reduce>()) {
      reads.push_back(id);
    } else {
      pending.insert(pending.end(), expr.operands.rbegin(), expr.operands.rend());
    }
  }
  return reads;
}

std::vector<ExprId> reads_of(const Program& program, const Expr& reduction) {
  return reads_under(program, {reduction.operands[0], reduction.operands[1]});
}

std::vector<ExprId> factors_of(const Program& program, ExprId id) {
  // Powers of powers share their nodes, and would double the list each time.
  std::vector<ExprId> factors;
  for (std::vector pending = {id}; !pending.empty();) {
    const ExprId next = pending.back();
    const Expr& expr = program[next];
    pending.pop_back();
    if (expr.is(Op::multiply) && !expr.formula && factors.size() + pending.size() < budget::factors) {
      pending.insert(pending.end(), expr.operands.rbegin(), expr.operands.rend());
    } else {
      factors.push_back(next);
    }
  }
  return factors;
}

ExprId product_of(Exprs& exprs, const std::vector<ExprId>& factors) {
  ExprId product = factors.front();
  for (std::size_t k = 1; k < factors.size(); ++k) product = exprs.apply(Op::multiply, product, factors[k]);
  return product;
}

bool is_contraction(const Program& program, const Expr& reduction) {
  const std::vector<ExprId> reads = reads_of(program, reduction);
  const std::size_t all = reduction.free.size() + reduction.as<Reduce>()->indices.size();
  const auto moves = [&](ExprId id) { return depends_on(program[id], reduction.as<Reduce>()->indices); };
  return any_of(reads, moves) && all_of(reads, [&](ExprId id) { return program[id].free.size() < all; });
}

ContractionAxes axes_with(const PlanBuilder& builder, const std::vector<ExprId>& reads,
                          const std::vector<IndexId>& outputs, std::vector<IndexId> columns,
                          const std::vector<IndexId>& depth) {
  ContractionAxes sides{{}, {}, std::move(columns), depth};
  for (const IndexId index : outputs) {
    if (contains(sides.columns, index)) continue;
    const bool beside_column = any_of(reads, [&](ExprId id) {
      return depends_on(builder.program[id], sides.columns) && contains(builder.program[id].free, index);
    });
    (beside_column || builder.count(index) == 1 ? sides.batch : sides.rows).push_back(index);
  }
  return sides;
}

std::optional<ContractionAxes> find_contraction_axes(const PlanBuilder& builder, const std::vector<ExprId>& reads,
                                                     const std::vector<IndexId>& outputs,
                                                     const std::vector<IndexId>& depth) {
  const Program& program = builder.program;
  std::optional<ContractionAxes> best;
  for (auto seed = outputs.rbegin(); seed != outputs.rend(); ++seed) {
    std::vector<ExprId> shared = reads;
    std::erase_if(shared, [&](ExprId id) { return contains(program[id].free, *seed); });
    if (builder.count(*seed) == 1 || shared.size() == reads.size() ||
        !any_of(shared, [&](ExprId id) { return depends_on(program[id], depth); }))
      continue;
    std::vector<IndexId> columns = outputs;
    std::erase_if(columns, [&](IndexId index) {
      return builder.count(index) == 1 || any_of(shared, [&](ExprId id) { return contains(program[id].free, index); });
    });
    if (!best || fixed_count(builder, columns) > fixed_count(builder, best->columns))
      best = axes_with(builder, reads, outputs, columns, depth);
    if (fixed_count(builder, columns) >= builder.tuning.enough_columns) break;
  }
  return best;
}

std::vector<IndexId> by_stride(std::vector<IndexId> indices, const Affine& offset) {
  const auto stride = [&](IndexId index) {
    const auto found = offset.coefficients.find(index);
    return found == offset.coefficients.end() ? 0 : std::abs(static_cast<double>(found->second));
  };
  std::stable_sort(indices.begin(), indices.end(), [&](IndexId a, IndexId b) { return stride(a) > stride(b); });
  return indices;
}

}  // namespace ricci
