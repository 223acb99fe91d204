#include "rewrite/product_order.hpp"

#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"
#include "graph/reductions.hpp"

namespace ricci {
namespace {

class Regrouper {
 public:
  Regrouper(PlanBuilder& builder, std::int64_t least_items)
      : builder_(builder), program_(builder.program), least_items_(least_items) {}

  ExprId regroup(ExprId id) {
    const Expr& expr = program_[id];
    const auto* const reduce = expr.as<Reduce>();
    if (!reduce || reduce->indices.size() < 2 || !suits_skeleton(builder_, expr, least_items_) ||
        is_float_product(expr) || !fixed_count(builder_, outputs(expr.free)) || !is_harmless(builder_, id))
      return id;
    const auto ordered = reduce->reducer == Reducer::sum ? in_cheap_order(expr) : std::nullopt;
    return ordered ? *ordered : by_first_index(expr).value_or(id);
  }

 private:
  [[nodiscard]] std::vector<IndexId> outputs(std::vector<IndexId> free) const {
    std::erase_if(free, [&](IndexId index) { return program_.indices[index].steps_block; });
    return free;
  }

  [[nodiscard]] double points(const std::vector<IndexId>& indices) const {
    double count = 1;
    for (const IndexId index : outputs(indices)) count *= static_cast<double>(builder_.count(index));
    return count;
  }

  /// Sums over one index after another, each time the cheapest, with only the factors that hold it.
  std::optional<ExprId> in_cheap_order(const Expr& sum) {
    if (!program_.exprs.is_true(sum.operands[1])) return std::nullopt;
    std::vector<ExprId> factors = factors_of(program_, sum.operands[0]);
    if (factors.size() < 3) return std::nullopt;
    std::vector<IndexId> left = sum.as<Reduce>()->indices;
    const double before = points(sum.free) * points(left);
    double after = 0;
    bool contracts = false;
    while (!left.empty()) {
      std::optional<ExprId> best;
      const auto cost = [&](ExprId id) { return points(program_[program_[id].operands[0]].free); };
      for (const IndexId index : left) {
        const auto step = sum_out(factors, left, index);
        if (!step) return std::nullopt;
        const bool fits =
            program_[*step].as<Reduce>()->indices == left || can_store(builder_, outputs(program_[*step].free));
        if (fits && (!best || cost(*step) < cost(*best))) best = step;
      }
      if (!best) return std::nullopt;
      after += cost(*best);
      const std::vector<IndexId>& gone = program_[*best].as<Reduce>()->indices;
      std::erase_if(factors, [&](ExprId id) { return depends_on(program_[id], gone); });
      std::erase_if(left, [&](IndexId index) { return contains(gone, index); });
      factors.push_back(*best);
      contracts = contracts || (!left.empty() && is_contraction(program_, program_[*best]));
    }
    // A contraction has a kernel so much faster that it need save no work.
    return after <= (contracts ? 1.25 : 0.25) * before ? std::optional(product_of(program_.exprs, factors))
                                                       : std::nullopt;
  }

  /// The sum of the factors that hold `index`, over every index that only they hold.
  std::optional<ExprId> sum_out(const std::vector<ExprId>& factors, std::vector<IndexId> indices, IndexId index) {
    std::vector<ExprId> holders;
    for (const ExprId id : factors) {
      if (contains(program_[id].free, index)) {
        holders.push_back(id);
      } else {
        std::erase_if(indices, [&](IndexId other) { return contains(program_[id].free, other); });
      }
    }
    if (holders.empty()) return std::nullopt;
    const Expr& product = program_[product_of(program_.exprs, holders)];
    const bool fuses =
        holders.size() > 1 && product.is(Op::multiply) && kind_of(product.type) == Kind::real && !product.formula;
    const ExprId item = program_.exprs.make(fuses ? Apply{Op::multiply, Rounding::fused} : product.node, product.type,
                                            product.operands);
    return make_reduce(program_, {Reducer::sum, indices}, item, program_.always);
  }

  /// All pairs into one number become a number for each first member, which tiles can compute.
  std::optional<ExprId> by_first_index(const Expr& expr) {
    const Reduce& reduce = *expr.as<Reduce>();
    const std::vector first = {reduce.indices[0]};
    const std::vector rest(reduce.indices.begin() + 1, reduce.indices.end());
    const std::vector<ExprId> reads = reads_of(program_, expr);
    const auto is_pair = [&](ExprId id) {
      const Expr& read = program_[id];
      return depends_on(read, first) && depends_on(read, rest) &&
             !(read.as<Reduce>() && is_contraction(program_, read));
    };
    const auto least = static_cast<double>(builder_.tuning.lift_items);
    if (!outputs(expr.free).empty() || reads.empty() || any_of(reads, is_pair) || points(first) < least ||
        points(rest) < least)
      return std::nullopt;
    const ExprId each =
        make_reduce(program_, {reduce.reducer, rest, reduce.continues}, expr.operands[0], expr.operands[1]);
    return make_reduce(program_, {reduce.reducer, first, reduce.continues}, each, program_.always);
  }

  PlanBuilder& builder_;
  Program& program_;
  std::int64_t least_items_;
};

std::optional<Statement> with_value_rewritten(Program& program, Statement statement, const Rewrite::After& change) {
  const ExprId before = statement.value;
  statement.value = Rewrite(program, nullptr, change)(before);
  return statement.value != before ? std::optional(std::move(statement)) : std::nullopt;
}

}  // namespace

std::optional<Statement> order_products(PlanBuilder& builder, const Statement& statement) {
  if (work_of(builder, statement) < static_cast<double>(builder.tuning.special_work)) return std::nullopt;
  Regrouper regrouper(builder, builder.tuning.lift_items);
  auto made = with_value_rewritten(builder.program, statement,
                                   [&](ExprId /*original*/, ExprId id) { return regrouper.regroup(id); });
  if (made) builder.note(statement.origin, "a reduction takes one index at a time");
  return made;
}

std::optional<Statement> order_short_products(PlanBuilder& builder, const Statement& statement) {
  Regrouper regrouper(builder, 1);
  return with_value_rewritten(builder.program, statement, [&](ExprId /*original*/, ExprId id) {
    const auto* const reduce = builder.program[id].as<Reduce>();
    return reduce && fixed_count(builder, reduce->indices) <= budget::step_items ? regrouper.regroup(id) : id;
  });
}

}  // namespace ricci
