#include "gradient/tangents.hpp"

#include "gradient/derivatives.hpp"

namespace ricci {

Tangents::Tangents(ProgramBuilder& builder, const std::set<ArrayId>& active, std::function<ArrayId(ArrayId)> tangent_of,
                   ArrayId target)
    : builder_(builder),
      exprs_(builder.exprs),
      is_active_(exprs_, [&active](const Load& load) { return active.contains(load.array); }),
      tangent_of_(std::move(tangent_of)),
      target_(target) {}

ExprId Tangents::operator()(ExprId value) {
  if (!is_active_(value)) return builder_.number(0, exprs_[value].type);
  if (const auto known = known_.find(value); known != known_.end()) return known->second;
  return known_[value] = find(value);
}

ExprId Tangents::find(ExprId id) {
  const Expr& expr = exprs_[id];
  const auto& operands = expr.operands;
  if (const auto* load = expr.as<Load>()) {
    const ArrayId array = tangent_of_(load->array);
    const DType type = computed(builder_.program.arrays[array].type);
    return exprs_.convert(exprs_.make(Load{array, {}, load->covered}, type, operands, expr.span), expr.type);
  }
  if (const auto* apply = expr.as<Apply>()) return operation(id, apply->op);
  if (const auto* call = expr.as<Foreign>()) refuse_derivative(*call, expr.span);
  if (expr.as<Convert>()) return exprs_.convert((*this)(operands[0]), expr.type);
  if (expr.as<Select>()) return exprs_.select(operands[0], (*this)(operands[1]), (*this)(operands[2]));
  if (expr.as<Require>()) return exprs_.make(expr.node, expr.type, {operands[0], (*this)(operands[1])}, expr.span);
  return expr.as<Reduce>() ? reduction(id) : sequence(expr);
}

ExprId Tangents::operation(ExprId id, Op op) {
  const auto& operands = exprs_[id].operands;
  const ExprId a = operands.front();
  const ExprId b = operands.back();
  if (const auto first = takes_first(exprs_, op, a, b)) return exprs_.select(*first, (*this)(a), (*this)(b));
  if (op == Op::multiply && a == b) return exprs_.apply(op, exprs_.apply(Op::add, a, a), (*this)(a));
  if (op == Op::subtract && is_active_(a) && is_active_(b)) return exprs_.apply(op, (*this)(a), (*this)(b));
  std::optional<ExprId> total;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    if (!is_active_(operands[k]) || !has_slope(op, exprs_[a].type, k)) continue;
    ExprId term = push_forward(exprs_, op, a, b, id, k, (*this)(operands[k]));
    // At a constant that a branch has chosen, as in sqrt(max(x, 0)), the slope may be infinite.
    if (is_call(exprs_[id])) term = builder_.only_if(varies(operands[k]), term);
    total = total ? exprs_.apply(Op::add, *total, term) : term;
  }
  return total.value();
}

/// Whether the branches and items that are taken read an active array.
ExprId Tangents::varies(ExprId id) {
  if (!is_active_(id)) return exprs_.boolean(false);
  if (const auto known = varies_.find(id); known != varies_.end()) return known->second;
  return varies_[id] = find_where_varies(exprs_[id]);
}

ExprId Tangents::find_where_varies(const Expr& expr) {
  const auto& operands = expr.operands;
  const ExprId always = builder_.program.always;
  const auto choice = [&](ExprId condition, ExprId a, ExprId b) {
    return varies(a) == always && varies(b) == always ? always : exprs_.select(condition, varies(a), varies(b));
  };
  if (expr.as<Load>() || expr.as<Foreign>()) return always;
  if (expr.as<Select>()) return choice(operands[0], operands[1], operands[2]);
  if (const auto* written = expr.as<Reduce>()) {
    const ExprId has_one = exprs_.both(operands[1], varies(operands[0]));
    if (is_sequence(written->reducer) || (has_one == always && builder_.sizes.always_run(written->indices)))
      return always;
    return reduce({Reducer::any, written->indices}, always, has_one);
  }
  const auto* const apply = expr.as<Apply>();
  if (!apply || operands.size() == 1) return varies(operands.back());
  if (const auto first = takes_first(exprs_, apply->op, operands[0], operands[1]))
    return choice(*first, operands[0], operands[1]);
  return varies(operands[1]) == always ? always : exprs_.either(varies(operands[0]), varies(operands[1]));
}

/// Those of a function's arguments and their tangents that are still used come first, so that branches share them.
ExprId Tangents::sequence(const Expr& expr) {
  const ExprId body = (*this)(expr.operands.back());
  std::set<const Expr*> used;
  exprs_.for_each_under(body, [&](const Expr& part) { used.insert(&part); });
  std::vector<ExprId> first;
  for (const ExprId argument : std::span(expr.operands).first(expr.operands.size() - 1)) {
    first.push_back(argument);
    if (known_.contains(argument)) first.push_back(known_[argument]);
  }
  std::erase_if(first, [&](ExprId part) { return part == body || !used.contains(&exprs_[part]); });
  return after(std::move(first), body);
}

ExprId Tangents::reduction(ExprId id) {
  const Expr& expr = exprs_[id];
  const Reduce& written = *expr.as<Reduce>();
  if (written.reducer == Reducer::sum) return sum(expr);
  if (written.reducer == Reducer::prod) return product(id);
  if (written.reducer == Reducer::logsumexp) return logsumexp(expr);
  if (!is_sequence(written.reducer)) return extreme(expr);
  const IndexId index = written.indices[0];
  const bool is_sorted = written.reducer == Reducer::sort;
  const ExprId place =
      reduce({is_sorted ? Reducer::argsort : Reducer::filter, {index}},
             is_sorted ? expr.operands[0] : exprs_.index(index), expr.operands[1], expr.operands.back());
  return item_at(index, expr.operands[0], expr.operands[1], place);
}

/// The tangent as terms that are each a product, where the factors have different indices.
std::vector<ExprId> Tangents::terms_of(ExprId item, int depth) {
  constexpr int deepest = 6;
  if (!is_active_(item)) return {};
  const auto& factors = exprs_[item].operands;
  if (!exprs_[item].is(Op::multiply) || depth == deepest || exprs_[factors[0]].free == exprs_[factors[1]].free)
    return {(*this)(item)};
  std::vector<ExprId> terms;
  for (const ExprId term : terms_of(factors[0], depth + 1))
    terms.push_back(exprs_.apply(Op::multiply, term, factors[1]));
  for (const ExprId term : terms_of(factors[1], depth + 1))
    terms.push_back(exprs_.apply(Op::multiply, factors[0], term));
  return terms;
}

/// That of a contraction is several contractions.
ExprId Tangents::sum(const Expr& expr) {
  std::optional<ExprId> total;
  for (const ExprId term : terms_of(expr.operands[0], 0)) {
    const ExprId part = reduce(*expr.as<Reduce>(), term, expr.operands[1]);
    total = total ? exprs_.apply(Op::add, *total, part) : part;
  }
  return total.value();
}

ExprId Tangents::product(ExprId id) {
  const Expr& expr = exprs_[id];
  const std::vector<IndexId>& indices = expr.as<Reduce>()->indices;
  const ExprId item = expr.operands[0];
  const ExprId filter = expr.operands[1];
  std::vector<ExprId> totals = {id};
  const auto over = [&](Reducer reducer, ExprId body, ExprId condition) {
    const Reduce total{.reducer = reducer, .indices = indices, .rescales = reducer == Reducer::prod};
    return totals.emplace_back(reduce(total, body, exprs_.both(filter, condition)));
  };
  const ExprId others = other_factors(exprs_, item, builder_.values_of(indices), id, over);
  return after(totals, reduce({Reducer::sum, indices}, exprs_.apply(Op::multiply, (*this)(item), others), filter));
}

/// The mean of the items' tangents, weighted as the gradient is shared out.
ExprId Tangents::logsumexp(const Expr& expr) {
  const std::vector<IndexId>& indices = expr.as<Reduce>()->indices;
  const ExprId item = expr.operands[0];
  const auto is_not = [&](ExprId value, const Scalar& number) {
    return exprs_.apply(Op::not_equal, value, exprs_.literal(number, expr.type));
  };
  const ExprId peak = exprs_.apply(Op::detach, reduce({Reducer::max, indices}, item, expr.operands[1]));
  const ExprId weight =
      exprs_.apply(Op::exp, builder_.only_if(is_not(item, highest(expr.type)), exprs_.apply(Op::subtract, item, peak)));
  const ExprId counts = exprs_.both(expr.operands[1], is_not(item, lowest(expr.type)));
  const ExprId total = reduce({Reducer::sum, indices}, weight, counts);
  const ExprId weighted = reduce({Reducer::sum, indices}, exprs_.apply(Op::multiply, weight, (*this)(item)), counts);
  return after({peak, total, weighted},
               builder_.only_if(is_not(total, 0.0), exprs_.apply(Op::divide, weighted, total)));
}

/// The first item that has the extreme value, found one index at a time.
ExprId Tangents::extreme(const Expr& expr) {
  const Reduce& written = *expr.as<Reduce>();
  const IndexId first = written.indices[0];
  ExprId item = expr.operands[0];
  ExprId filter = expr.operands[1];
  if (const std::vector rest(written.indices.begin() + 1, written.indices.end()); !rest.empty()) {
    item = reduce({written.reducer, rest}, item, filter);
    if (!exprs_.is_true(filter) || !builder_.program.are_fixed(rest))
      filter = reduce({Reducer::any, rest}, builder_.program.always, filter);
  }
  const Reducer finder = written.reducer == Reducer::min ? Reducer::argmin : Reducer::argmax;
  return item_at(first, item, filter, reduce({finder, {first}}, item, filter));
}

/// 0 if there is no such item. A recurrence guards the index rather than replaces it, so that its lags stay affine.
ExprId Tangents::item_at(IndexId index, ExprId item, ExprId filter, ExprId place) {
  const ExprId tangent = (*this)(item);
  if (exprs_.reads(item, target_)) {
    const ExprId is_it = exprs_.both(filter, exprs_.apply(Op::equal, exprs_.index(index), place));
    return after({place}, reduce({Reducer::sum, {index}}, tangent, is_it));
  }
  return after({place}, builder_.only_if(builder_.within(builder_.program.indices[index].range, place),
                                         builder_.substitute(builder_.only_if(filter, tangent), {{index, place}})));
}

/// Over twins of the indices.
ExprId Tangents::reduce(Reduce reduce, ExprId body, ExprId filter, std::optional<ExprId> position) {
  return reduce_over(builder_.program, std::move(reduce), body, filter, builder_.span, position);
}

/// The value, whose items and branches then share what has come first.
ExprId Tangents::after(std::vector<ExprId> first, ExprId value) {
  first.push_back(value);
  return exprs_.make(Sequence{}, exprs_[value].type, std::move(first));
}

}  // namespace ricci
