#include "classify/unroll.hpp"
#include "ir/arithmetic.hpp"

namespace ricci {
namespace {

/// A reduction's total so far.
class Total {
 public:
  Total(Exprs& exprs, const Reduce& reduce, DType type)
      : exprs_(exprs),
        reducer_(reduce.reducer),
        position_(exprs.integer(0)),
        value_(exprs.literal(start_of(reduce, type), type)) {}

  void add(ExprId item, ExprId filter, ExprId index) {
    if (gives_index(reducer_)) {
      const ExprId better = exprs_.apply(
          Op::bit_or, exprs_.apply(Op::isnan, item),
          reducer_ == Reducer::argmin ? exprs_.apply(Op::less, item, value_) : exprs_.apply(Op::less, value_, item));
      const ExprId open = exprs_.apply(Op::invert, exprs_.apply(Op::isnan, value_));
      const ExprId takes = first_ ? exprs_.boolean(true) : exprs_.apply(Op::bit_and, open, better);
      position_ = exprs_.select(takes, index, position_);
      value_ = exprs_.select(takes, item, value_);
    } else {
      const Op op = operation_of(reducer_);
      const DType type = exprs_[item].type;
      const auto if_passed = [&](ExprId value, ExprId otherwise) { return exprs_.select(filter, value, otherwise); };
      if (first_ && reducer_ != Reducer::sum) {
        value_ = if_passed(item, value_);
      } else if (exprs_[item].is_fused() && !exprs_.is_true(filter)) {
        // It must stay an operand of the sum, so the filter goes on its factors.
        const std::vector<ExprId>& factors = exprs_[item].operands;
        const ExprId product = exprs_.make(
            exprs_[item].node, type,
            {if_passed(factors[0], exprs_.literal(-0.0, type)), if_passed(factors[1], exprs_.literal(0.0, type))});
        value_ = exprs_.apply(op, value_, product);
      } else {
        value_ = exprs_.apply(op, value_, if_passed(item, exprs_.literal(neutral(op, type), type)));
      }
    }
    first_ = false;
  }

  [[nodiscard]] ExprId result() const { return gives_index(reducer_) ? position_ : value_; }

 private:
  Exprs& exprs_;
  Reducer reducer_;
  ExprId position_;
  ExprId value_;
  bool first_ = true;
};

}  // namespace

std::optional<Choice> written_out_choice(const Exprs& exprs, ExprId id) {
  Choice choice{Op::max, {}};
  for (; exprs[id].as<Select>(); id = exprs[id].operands[2]) {
    const Expr& takes = exprs[exprs[id].operands[0]];
    if (!takes.is(Op::bit_and) || !exprs[takes.operands[1]].is(Op::bit_or)) return std::nullopt;
    const Expr& is_nan = exprs[exprs[takes.operands[1]].operands[0]];
    const Expr& is_better = exprs[exprs[takes.operands[1]].operands[1]];
    if (!is_nan.is(Op::isnan) || !is_better.is(Op::less)) return std::nullopt;
    choice.extreme = is_better.operands[1] == is_nan.operands[0] ? Op::max : Op::min;
    choice.positions.push_back(exprs[id].operands[1]);
  }
  choice.positions.push_back(id);
  return choice;
}

Unroller::Unroller(Program& program, Sizes& sizes, std::function<ExprId(ExprId)> on_load,
                   std::function<std::int64_t(ExprId)> room)
    : program_(program), sizes_(sizes), on_load_(std::move(on_load)), room_(std::move(room)) {
  start({});
}

void Unroller::start(const Values& indices) {
  const auto before = [this](ExprId id) {
    const Expr& expr = program_[id];
    if (expr.uniform() || expr.as<IndexValue>() || --budget_ < 0) return std::optional(id);
    return expr.as<Reduce>() ? written_out(id) : std::nullopt;
  };
  const auto after = [this](ExprId original, ExprId made) {
    if (program_[original].as<Load>()) return on_load_(made);
    const Expr& expr = program_[made];
    if (!expr.as<Require>()) return made;
    return program_.exprs.select(expr.operands[0], expr.operands[1], program_.exprs.literal(false, expr.type));
  };
  substitution_.emplace(program_, indices);
  rewrite_.emplace(program_, before, after);
}

bool Unroller::list_items(const Expr& expr, const Values& outer, std::int64_t room, std::vector<Values>& items) {
  const auto& indices = expr.as<Reduce>()->indices;
  if (outer.size() == indices.size()) return items.push_back(outer), true;
  const Range range = Substitution(program_, outer)(range_of(expr, outer.size()));
  if (!program_[range.start].uniform() || !program_[range.stop].uniform()) return false;
  const Steps steps = sizes_.steps(range);
  bool fits = steps.count <= room;
  for (std::int64_t k = 0; fits && k < steps.count; ++k) {
    Values inner = outer;
    inner[indices[outer.size()]] = program_.exprs.integer(steps.at(k));
    fits = list_items(expr, inner, room / steps.count, items);
  }
  return fits;
}

std::optional<ExprId> Unroller::written_out(ExprId id) {
  const Expr& expr = program_[id];
  const Reduce& reduce = *expr.as<Reduce>();
  const ExprId body = expr.operands[0];
  const ExprId filter = expr.operands[1];
  // A kernel's loop takes a logsumexp by other operations than these.
  const bool must_loop = gives_index(reduce.reducer)
                             ? !program_.exprs.is_true(filter)
                             : reduce.reducer == Reducer::logsumexp && program_.is_in_order(reduce);
  std::vector<Values> items;
  if (must_loop || !is_fold(reduce.reducer) || reduce.is_shared || !list_items(expr, {}, room_(id), items))
    return std::nullopt;

  Total total(program_.exprs, reduce, program_[body].type);
  for (const Values& item : items) {
    if (has_failed()) break;
    Substitution at(program_, item);
    const ExprId passes = rewrite_.value()(at(filter));
    if (!program_.exprs.is_false(passes)) total.add(rewrite_.value()(at(body)), passes, item.at(reduce.indices[0]));
  }
  return total.result();
}

}  // namespace ricci
