#include "classify/unroll.hpp"

namespace ricci {
namespace {

/// A reduction's total so far.
class Total {
 public:
  Total(Exprs& exprs, Reducer reducer, DType type) : exprs_(exprs), reducer_(reducer), position_(exprs.integer(0)) {
    const bool least = reducer == Reducer::min || reducer == Reducer::argmin;
    const bool extreme = needs_items(reducer) || reducer == Reducer::logsumexp;
    value_ = nothing_ = exprs.literal(
        extreme ? (least ? highest(type) : lowest(type)) : Scalar(reducer == Reducer::prod || reducer == Reducer::all),
        type);
  }

  void add(ExprId item, ExprId filter, ExprId index) {
    if (gives_index(reducer_)) {
      const ExprId better = exprs_.apply(
          Op::bit_or, exprs_.apply(Op::isnan, item),
          reducer_ == Reducer::argmin ? exprs_.apply(Op::less, item, value_) : exprs_.apply(Op::less, value_, item));
      const ExprId open = exprs_.apply(Op::invert, exprs_.apply(Op::isnan, value_));
      const ExprId takes = first_ ? exprs_.boolean(true) : exprs_.apply(Op::bit_and, open, better);
      position_ = exprs_.select(takes, index, position_);
      value_ = exprs_.select(takes, item, value_);
    } else if (first_ && exprs_.is_true(filter) && reducer_ != Reducer::sum) {
      value_ = item;
    } else {
      const std::map<Reducer, Op> ops = {{Reducer::sum, Op::add},
                                         {Reducer::prod, Op::multiply},
                                         {Reducer::min, Op::min},
                                         {Reducer::max, Op::max},
                                         {Reducer::any, Op::bit_or},
                                         {Reducer::all, Op::bit_and},
                                         {Reducer::logsumexp, Op::logaddexp}};
      value_ = exprs_.apply(ops.at(reducer_), value_, exprs_.select(filter, item, nothing_));
    }
    first_ = false;
  }

  [[nodiscard]] ExprId result() const { return gives_index(reducer_) ? position_ : value_; }

 private:
  Exprs& exprs_;
  Reducer reducer_;
  ExprId position_;
  ExprId nothing_{};
  ExprId value_{};
  bool first_ = true;
};

}  // namespace

void Unroller::start(const std::map<IndexId, ExprId>& indices) {
  known_.leave(0);
  for (const auto& [index, value] : indices) known_.remember(exprs_.index(index), value);
}

ExprId Unroller::rewrite(ExprId id) {
  if (const auto known = known_.find(id)) return *known;
  if (exprs_[id].uniform() || --budget_ < 0) return id;
  return known_.remember(id, rewrite_anew(id));
}

ExprId Unroller::rewrite_anew(ExprId id) {
  const Expr& expr = exprs_[id];
  if (expr.as<Reduce>()) return reduction(id);
  std::vector<ExprId> operands;
  for (const ExprId operand : expr.operands) {
    operands.push_back(rewrite(operand));
    const Expr& first = exprs_[operands[0]];
    if (expr.as<Select>() && first.as<Literal>()) return rewrite(expr.operands[exprs_.is_true(operands[0]) ? 1 : 2]);
  }
  if (expr.as<Require>()) return exprs_.select(operands[0], operands[1], exprs_.literal(false, expr.type));
  const ExprId result = exprs_.make(expr.node, expr.type, std::move(operands), expr.span);
  return expr.as<Load>() ? on_load_(result) : result;
}

bool Unroller::for_each_item(const Expr& expr, std::size_t depth, std::int64_t room,
                             const std::function<void()>& visit) {
  const auto& indices = expr.as<Reduce>()->indices;
  if (depth == indices.size()) return visit(), true;
  const Range written = range_of(expr, depth);
  const Range range{rewrite(written.start), rewrite(written.stop), written.step};
  if (!exprs_[range.start].uniform() || !exprs_[range.stop].uniform()) return false;
  const Steps steps = sizes_.steps(range);
  bool fits = steps.count <= room;
  for (std::int64_t k = 0; fits && k < steps.count; ++k) {
    const std::size_t mark = known_.mark();
    known_.remember(exprs_.index(indices[depth]), exprs_.integer(steps.at(k)));
    fits = for_each_item(expr, depth + 1, room / steps.count, visit);
    known_.leave(mark);
  }
  return fits;
}

ExprId Unroller::reduction(ExprId id) {
  const Expr& expr = exprs_[id];
  const Reduce& reduce = *expr.as<Reduce>();
  const ExprId body = expr.operands[0];
  const ExprId filter = expr.operands[1];
  if ((!gives_index(reduce.reducer) || exprs_.is_true(filter)) && for_each_item(expr, 0, room_(id), [] {})) {
    Total total(exprs_, reduce.reducer, exprs_[body].type);
    for_each_item(expr, 0, room_(id), [&] {
      const ExprId passes = rewrite(filter);
      if (!exprs_.is_false(passes)) total.add(rewrite(body), passes, rewrite(exprs_.index(reduce.indices[0])));
    });
    return total.result();
  }
  std::vector<ExprId> operands = expr.operands;
  for (ExprId& operand : operands) operand = rewrite(operand);
  if (!std::equal(operands.begin() + 2, operands.end(), expr.operands.begin() + 2)) budget_ = -1;
  return exprs_.make(expr.node, expr.type, std::move(operands), expr.span);
}

}  // namespace ricci
