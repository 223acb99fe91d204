#include "check/subscripts.hpp"

#include "ir/origin.hpp"

namespace ricci {
namespace {

class AffineFinder {
 public:
  AffineFinder(const Resolved& resolved, ExprBuilder& builder, Exprs& exprs)
      : resolved_(resolved), builder_(builder), exprs_(exprs) {}

  /// Counted from 0.
  std::optional<AffineSubscript> position(TermId id) {
    auto form = find(id);
    if (form) form->offset = shifted(exprs_, form->offset, -builder_.origin());
    return form;
  }

 private:
  std::optional<AffineSubscript> find(TermId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    return known_[id] = derive(id);
  }

  std::optional<AffineSubscript> derive(TermId id) {
    const Term& term = resolved_[id];
    if (term.data) return std::nullopt;
    if (term.on_host()) {
      const ExprId value = builder_.as(id, DType::int64);
      return exprs_[value].formula ? std::optional(AffineSubscript{value, {}}) : std::nullopt;
    }
    if (const auto* value = term.as<IndexValue>())
      return AffineSubscript{exprs_.integer(builder_.origin()), {{value->index, exprs_.integer(1)}}};
    if (term.as<term::Expansion>() || term.as<term::Parameter>()) return find(term.operands.back());
    if (!term.is(Op::add) && !term.is(Op::subtract) && !term.is(Op::multiply) && !term.is(Op::negate))
      return std::nullopt;

    const auto a = find(term.operands.front());
    const auto b = find(term.operands.back());
    if (!a || !b) return std::nullopt;
    const AffineSubscript zero{exprs_.integer(0), {}};
    if (term.is(Op::negate)) return add_scaled(zero, *a, exprs_.integer(-1));
    if (!term.is(Op::multiply)) return add_scaled(*a, *b, exprs_.integer(term.is(Op::add) ? 1 : -1));
    if (a->coefficients.empty()) return add_scaled(zero, *b, a->offset);
    return b->coefficients.empty() ? std::optional(add_scaled(zero, *a, b->offset)) : std::nullopt;
  }

  AffineSubscript add_scaled(AffineSubscript total, const AffineSubscript& part, ExprId factor) {
    const auto add = [&](ExprId& sum, ExprId value) {
      sum = exprs_.apply(Op::add, sum, exprs_.apply(Op::multiply, factor, value));
    };
    add(total.offset, part.offset);
    for (const auto& [index, coefficient] : part.coefficients)
      add(total.coefficients.emplace(index, exprs_.integer(0)).first->second, coefficient);
    std::erase_if(total.coefficients, [&](const auto& entry) { return exprs_.integer_of(entry.second) == 0; });
    return total;
  }

  const Resolved& resolved_;
  ExprBuilder& builder_;
  Exprs& exprs_;
  std::map<TermId, std::optional<AffineSubscript>> known_;
};

}  // namespace

std::optional<IndexId> AffineSubscript::whole(const Exprs& exprs) const {
  const bool plain =
      coefficients.size() == 1 && exprs.integer_of(offset) == 0 && exprs.integer_of(coefficients.begin()->second) == 1;
  return plain ? std::optional(coefficients.begin()->first) : std::nullopt;
}

std::vector<Access> accesses_of(const Resolved& resolved, const ResolvedStatement& statement, ExprBuilder& builder,
                                Exprs& exprs) {
  AffineFinder finder(resolved, builder, exprs);
  std::vector<Access> accesses;
  for (const TermId id : statement.elements) {
    const Term& term = resolved[id];
    for (std::size_t axis = 0; axis < term.operands.size(); ++axis) {
      const TermId subscript = term.operands[axis];
      builder.require_integer(subscript, "subscript");
      accesses.push_back({*term.as<term::Element>(), axis, resolved[subscript].span, finder.position(subscript)});
    }
  }
  for (const TermId id : statement.sequences) {
    const term::Reduction& sequence = *resolved[id].as<term::Reduction>();
    const TermId position = sequence.argument.value();
    builder.require_integer(position, "position");
    accesses.push_back({{no_array, sequence.guarding}, 0, resolved[position].span, finder.position(position), id});
  }
  return accesses;
}

ExprId extreme(Exprs& exprs, Op min_or_max, ExprId coefficient, const Range& range) {
  const ExprId first = exprs.apply(Op::multiply, coefficient, range.start);
  const ExprId last = exprs.apply(Op::multiply, coefficient, exprs.last(range));
  const ExprId rises =
      exprs.apply(Op::less, exprs.integer(0),
                  exprs.apply(Op::multiply, exprs.apply(Op::sign, coefficient), exprs.apply(Op::sign, range.step)));
  return min_or_max == Op::min ? exprs.select(rises, first, last) : exprs.select(rises, last, first);
}

}  // namespace ricci
