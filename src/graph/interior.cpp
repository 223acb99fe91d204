#include "graph/interior.hpp"

#include "graph/extents.hpp"

namespace ricci {
namespace {

class Trimmer {
 public:
  Trimmer(PlanBuilder& builder, const std::vector<Loop>& loops)
      : exprs_(builder.program.exprs), sizes_(builder.request.sizes) {
    for (const Loop& loop : loops) whole_[loop.index] = sizes_.steps(loop.index);
  }
  Trimmer(const Trimmer&) = delete;
  Trimmer& operator=(const Trimmer&) = delete;
  ~Trimmer() {
    for (const auto& [index, steps] : whole_) sizes_.narrow(index, std::nullopt);
  }

  /// What the node is in the interior.
  ExprId simplified(ExprId id) {
    const Expr& expr = exprs_[id];
    if (!expr.formula || expr.free.size() != 1 || !whole_.contains(expr.free[0]) || expr.operands.size() != 2)
      return id;
    const ExprId a = expr.operands[0];
    const ExprId b = expr.operands[1];
    if (expr.is(Op::min) || expr.is(Op::max)) {
      const auto is_less = answer(exprs_.apply(Op::less_equal, a, b));
      return !is_less ? id : *is_less == expr.is(Op::min) ? a : b;
    }
    if (expr.is(Op::modulo) && expr.type == DType::int64) {
      const bool stays = answer(exprs_.apply(Op::less_equal, exprs_.integer(0), a)) == true &&
                         answer(exprs_.apply(Op::less, a, b)) == true;
      return stays ? a : id;
    }
    const auto truth = answer(id);
    return truth ? exprs_.boolean(*truth) : id;
  }

  NarrowRanges box;

 private:
  /// Takes as few values as settle the test from one end of its index's range.
  std::optional<bool> answer(ExprId id) {
    const Expr& test = exprs_[id];
    if (test.free.size() != 1 || test.type != DType::boolean) return sizes_.settle(test);
    const IndexId index = test.free[0];
    const Steps from = sizes_.steps(index);
    for (std::int64_t cut = 0; cut <= budget::border_width && 2 * (from.count - cut) > whole_[index].count; ++cut) {
      for (const std::int64_t start : {from.start, from.at(cut)}) {
        sizes_.narrow(index, Steps{start, from.step, from.count - cut});
        const auto truth = sizes_.settle(test);
        if (truth && cut > 0) box[index] = sizes_.steps(index);
        if (truth) return truth;
      }
    }
    sizes_.narrow(index, from);
    return std::nullopt;
  }

  Exprs& exprs_;
  Sizes& sizes_;
  NarrowRanges whole_;
};

}  // namespace

std::optional<Interior> find_interior(PlanBuilder& builder, std::span<const Statement> map) {
  if (builder.can_fail() || iterations(builder, map[0].loops) < builder.tuning.special_work ||
      any_of(map, [&](const Statement& statement) { return builder.terms.has_reduction(statement.value); }))
    return std::nullopt;
  Trimmer trimmer(builder, map[0].loops);
  Rewrite rewrite(builder.program, nullptr, [&](ExprId /*original*/, ExprId id) { return trimmer.simplified(id); });
  std::vector<ExprId> values;
  for (const Statement& statement : map) values.push_back(rewrite(statement.value));
  return trimmer.box.empty() ? std::nullopt : std::optional(Interior{trimmer.box, std::move(values)});
}

}  // namespace ricci
