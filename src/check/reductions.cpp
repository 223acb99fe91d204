// Reductions, and those that are spelled in terms of others.

#include "check/expr_builder.hpp"

namespace ricci {

ExprId ExprBuilder::reduction(TermId id, const term::Reduction& written) {
  const Term& term = resolved_[id];
  for (const IndexId index : written.indices) {
    if (const auto& bounds = resolved_.ranges[index]) program_.indices[index].range = range(*bounds, true);
  }
  const Reducer reducer = written.reducer;
  const DType body_type = types_[term.operands[0]].dtype;
  if (kind_of(body_type) == Kind::complex && !picks_item(reducer) && reducer != Reducer::filter &&
      (needs_items(reducer) || reducer == Reducer::logsumexp || is_sequence(reducer) || is_quantile(reducer))) {
    refuse(ErrorKind::type, concat(name_of(reducer), " does not take complex numbers"), {term.span},
           "take abs(...) or real(...) first");
  }
  if (reducer == Reducer::bisect && body_type != DType::boolean) {
    refuse(ErrorKind::type,
           concat("bisect takes a condition, but ", text(term.operands[0]), " is a ", name_of(body_type)), {term.span},
           "for the place of v among sorted items, write bisect[j](a[j] < v)");
  }
  if (const Range range = program_.indices[written.indices[0]].range;
      reducer == Reducer::bisect && exprs_.integer_of(range.start) != 0 && exprs_[range.start].uniform() &&
      exprs_[range.stop].uniform()) {
    const auto rises = [&](ExprId a, ExprId b) { return exprs_.apply(Op::less, a, b); };
    const ExprId span = exprs_.apply(Op::subtract, range.stop, range.start);
    require(exprs_.apply(Op::equal, rises(range.start, range.stop), rises(exprs_.integer(0), span)),
            {ErrorKind::value, "this range spans 2**63 or more", {term.span}, "search each half of it"});
  }
  const ExprId filter = term.operands.size() == 2 ? build(term.operands[1]) : exprs_.boolean(true);
  const DType type = computed(types_[id].dtype);
  const ExprId item = build(term.operands[0]);
  if (reducer == Reducer::mean) return mean(term, item, filter, type);
  if (measures_spread(reducer)) return spread(term, item, filter, type);
  if (is_quantile(reducer)) return quantile(term, item, filter, type);
  const DType items = reducer == Reducer::bisect ? DType::boolean : gives_index(reducer) ? computed(body_type) : type;
  const ExprId body = exprs_.convert(item, items);
  if (is_sequence(reducer)) return read_sequence(id, body, filter);
  if (picks_item(reducer)) return picked_item(term, body, filter);
  return unless_empty(term, make_reduce(program_, {reducer, written.indices}, body, filter, term.span), filter);
}

ExprId ExprBuilder::unless_empty(const Term& term, ExprId value, ExprId filter) {
  const term::Reduction& written = *term.as<term::Reduction>();
  if (!needs_items(written.reducer) || written.guarding == Guarding::fallback) return value;
  return exprs_.make(Require{Requirement::not_empty}, exprs_[value].type,
                     {count_items(program_, Reducer::any, written.indices, filter), value}, term.span);
}

ExprId ExprBuilder::mean(const Term& term, ExprId item, ExprId filter, DType type) {
  const std::vector<IndexId>& indices = term.as<term::Reduction>()->indices;
  const ExprId body = exprs_.convert(item, exprs_[item].type == DType::boolean ? DType::int64 : type);
  const ExprId total = make_reduce(program_, {Reducer::sum, indices}, body, filter, term.span);
  const ExprId count = count_items(program_, Reducer::sum, indices, filter);
  presence_->know(count, program_.always);  // wherever the total has a value
  return exprs_.apply(Op::divide, exprs_.convert(total, type), exprs_.convert(count, type));
}

/// In two passes, as in NumPy. A complex number's squares are those of its parts.
ExprId ExprBuilder::spread(const Term& term, ExprId item, ExprId filter, DType type) {
  const term::Reduction& written = *term.as<term::Reduction>();
  const ExprId count = count_items(program_, Reducer::sum, written.indices, filter);
  presence_->know(count, program_.always);
  const auto centred_squares = [&](ExprId part) {
    const ExprId total = reduce_over(program_, Reducer::sum, written.indices, part, filter, term.span);
    const ExprId centred =
        exprs_.apply(Op::subtract, part, exprs_.apply(Op::divide, total, exprs_.convert(count, type)));
    const ExprId squares = reduce_over(program_, Reducer::sum, written.indices,
                                       exprs_.apply(Op::multiply, centred, centred), filter, term.span);
    if (written.guarding == Guarding::fallback) presence_->know(squares, presence_->of(total));
    return squares;
  };
  const bool is_complex = kind_of(exprs_[item].type) == Kind::complex;
  ExprId squares = centred_squares(is_complex ? exprs_.apply(Op::real, item) : exprs_.convert(item, type));
  if (is_complex) squares = exprs_.apply(Op::add, squares, centred_squares(exprs_.apply(Op::imag, item)));

  ExprId divisor = exprs_.convert(count, type);
  if (written.argument) {
    if (kind_of(types_[*written.argument].dtype) == Kind::complex)
      refuse(ErrorKind::type, "ddof cannot be a complex number", {resolved_[*written.argument].span});
    divisor = exprs_.apply(Op::max, exprs_.apply(Op::subtract, divisor, exprs_.convert(build(*written.argument), type)),
                           exprs_.literal(false, type));
  }
  const ExprId variance = exprs_.apply(Op::divide, squares, divisor);
  if (written.reducer != Reducer::std) return variance;
  // So that its gradient is 0 where all items are equal, and not NaN.
  const ExprId zero = exprs_.literal(false, type);
  return exprs_.select(exprs_.apply(Op::not_equal, variance, zero), exprs_.apply(Op::sqrt, variance), zero);
}

/// The filter is evaluated at each position, and the item at one.
ExprId ExprBuilder::picked_item(const Term& term, ExprId item, ExprId filter) {
  const term::Reduction& written = *term.as<term::Reduction>();
  const IndexId index = written.indices[0];
  const Range range = program_.indices[index].range;
  const bool is_first = written.reducer == Reducer::first;
  const auto at = [&](ExprId position, ExprId tested) {
    return exprs_.make(Sequence{}, exprs_[item].type, {tested, substitute(program_, item, {{index, position}})});
  };
  if (exprs_.is_true(filter) && written.guarding != Guarding::fallback)
    return at(is_first ? range.start : exprs_.last(range), unless_empty(term, program_.always, filter));

  const auto extreme = [&](bool is_least) {
    return reduce_over(program_, is_least ? Reducer::min : Reducer::max, {index}, exprs_.index(index), filter,
                       term.span);
  };
  const ExprId rises = exprs_.apply(Op::less, exprs_.integer(0), range.step);
  const ExprId position = unless_empty(term, exprs_.select(rises, extreme(is_first), extreme(!is_first)), filter);
  return at(position, position);
}

}  // namespace ricci
