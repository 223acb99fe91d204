#include "derive/windows/value.hpp"

#include "ir/arithmetic.hpp"
#include "ir/contents.hpp"

namespace ricci::windows {
namespace {

/// That a sum is taken apart into, at most.
constexpr int most_window_terms = 16;
/// Of the exponent of a window's largest term. Beyond it, terms that the loop keeps could underflow beside that one.
constexpr double greatest_exponent = 16;
/// Of a sum that may have underflowed. Up to it, what is lost is still as small as subnormal numbers.
constexpr double greatest_factor = 0x1p16;

class ValueFinder {
 public:
  ValueFinder(ProgramBuilder& builder, const Window& window, const WindowSource& source)
      : builder_(builder),
        exprs_(builder.exprs),
        window_(window),
        source_(source),
        reduction_(builder.exprs[window.reduction]),
        reduce_(*reduction_.as<Reduce>()),
        doubt_(of(exprs_.boolean(false))) {}

  std::optional<WindowValue> run() {
    Guards guards{builder_.program.always, builder_.program.always};
    if (has_foreign(exprs_, window_.reduction) || !add_guard(guards, reduction_.operands[1])) return std::nullopt;
    const auto total = reduce_.reducer == Reducer::sum ? sum(guards) : other(guards);
    if (!total || !doubt_faults()) return std::nullopt;
    return WindowValue{*total, doubt_};
  }

 private:
  struct Guards {
    ExprId filter;    ///< of each item
    ExprId constant;  ///< of the whole window
  };
  /// `item - centre`, or its negative.
  struct Centred {
    ExprId item;
    std::optional<ExprId> centre;  ///< none for the items' own mean
    bool is_negated;
    bool operator==(const Centred&) const = default;
  };
  /// A product, by what its factors depend on. The first two are those that it multiplies by, then those it divides by.
  struct Factors {
    std::array<std::vector<ExprId>, 2> items;
    std::array<std::vector<ExprId>, 2> constants;
    std::vector<ExprId> mixed;
    bool is_negated = false;
  };

  Quantity of(ExprId id) { return {exprs_, id}; }

  ExprId bare(ExprId id) { return exprs_[id].as<Sequence>() ? bare(exprs_[id].operands.back()) : id; }

  WindowSummary summary(WindowMonoid monoid, std::vector<ExprId> values, ExprId filter) {
    monoid.is_dense = exprs_.is_true(filter);
    if (!monoid.is_dense) monoid.count_type = count_type();
    return source_.summary_of({monoid, std::move(values), filter});
  }

  [[nodiscard]] DType count_type() const {
    std::vector<std::int64_t> shape;
    for (const Slide& slide : window_.slides) shape.push_back(builder_.sizes.steps(slide.position).count);
    return saturating_product(shape) <= INT32_MAX ? DType::int32 : DType::int64;
  }

  Quantity total(Op op, ExprId item, ExprId filter) {
    const Expr& expr = exprs_[item];
    const bool counts =
        op == Op::add && expr.type == DType::int64 &&
        (item == exprs_.integer(1) || (expr.as<Convert>() && exprs_[expr.operands[0]].type == DType::boolean));
    return of(summary({.op = op}, {counts ? of(item).as(count_type()) : item}, filter)[0]).as(expr.type);
  }

  /// For use outside the reduction.
  Quantity outside(ExprId constant) { return of(builder_.safe(bare(constant))); }

  bool add_guard(Guards& guards, ExprId condition) {
    const Expr& expr = exprs_[condition];
    if (const auto item = window_.as_item(condition)) {
      guards.filter = exprs_.both(guards.filter, *item);
    } else if (window_.is_constant(condition)) {
      guards.constant = exprs_.both(guards.constant, outside(condition));
    } else if (expr.is(Op::bit_and) || (expr.as<Select>() && exprs_.is_false(expr.operands[2]))) {
      return add_guard(guards, expr.operands[0]) && add_guard(guards, expr.operands[1]);
    } else {
      return false;
    }
    return true;
  }

  std::optional<ExprId> other(const Guards& guards) {
    const ExprId body = reduction_.operands[0];
    const Op op = operation_of(reduce_.reducer);
    const Slide& slide = window_.slides[0];
    const ExprId position = exprs_.index(slide.position);
    const Quantity passes = of(guards.constant);
    const auto item = window_.as_item(body);
    if (item && gives_index(reduce_.reducer)) {
      const WindowMonoid monoid{WindowMonoid::Family::position, op, slide.is_reversed, exprs_.is_true(guards.filter)};
      const ExprId start = slide.is_reversed && !slide.has_fixed_width() ? slide.last : slide.first;
      const ExprId found = position_in(exprs_, monoid, summary(monoid, {*item, position}, guards.filter), start);
      return window_.index_at(slide, passes.choose(found, start));
    }
    const ExprId start = exprs_.literal(start_of(reduce_, reduction_.type), reduction_.type);
    if (item && is_float_product(reduction_)) {
      if (kind_of(reduction_.type) == Kind::complex) return std::nullopt;
      return passes.choose(product_in(exprs_, summary({WindowMonoid::Family::scaled_product}, {*item}, guards.filter)),
                           start);
    }
    if (item) return passes.choose(total(op, *item, guards.filter), start);
    if (const auto found = op == Op::min || op == Op::max ? extreme(op, body, guards) : std::nullopt)
      return passes.choose(*found, start);

    // The first or the last value of the index that passes the filter.
    if (body != exprs_.index(slide.index) || (reduce_.reducer != Reducer::min && reduce_.reducer != Reducer::max))
      return std::nullopt;
    const Quantity found = total((op == Op::min) == (slide.scale > 0) ? Op::min : Op::max, position, guards.filter);
    const Quantity exists = (found.like(false) <= found) & (found < found.like(endless));
    return (passes & exists).choose(window_.index_at(slide, found), start);
  }

  /// Of a branch between items and a constant, or of items that a constant shifts.
  std::optional<Quantity> extreme(Op op, ExprId body, const Guards& guards) {
    const Expr& expr = exprs_[bare(body)];
    const Quantity nothing = of(body).like(neutral(op, expr.type));
    const auto has_items = [&] { return total(Op::bit_or, guards.filter, builder_.program.always); };
    if (gives_index(reduce_.reducer) || ++terms_ > most_window_terms) return std::nullopt;
    if (window_.is_constant(bare(body))) return has_items().choose(outside(body), nothing);
    if (const auto item = window_.as_item(body)) return total(op, *item, guards.filter);
    if (const auto test = expr.as<Select>() ? window_.as_item(expr.operands[0]) : std::nullopt) {
      const auto chosen = extreme(op, expr.operands[1], {exprs_.both(guards.filter, *test), guards.constant});
      const auto other = extreme(op, expr.operands[2], {exprs_.both(guards.filter, !of(*test)), guards.constant});
      return chosen && other ? std::optional(chosen->apply(op, *other)) : std::nullopt;
    }
    const auto centred = kind_of(expr.type) == Kind::real ? as_centred(body, false) : std::nullopt;
    if (!centred) return std::nullopt;
    // Rounding keeps the order, and only an infinity less itself does not.
    const Quantity centre = of(centred->centre.value());
    doubt_ = doubt_ | (of(guards.constant) & centre.apply(Op::isinf));
    const Quantity best =
        total(centred->is_negated == (op == Op::min) ? Op::max : Op::min, centred->item, guards.filter);
    const Quantity value = centred->is_negated ? centre - best : best - centre;
    return exprs_.is_true(guards.filter) ? value : has_items().choose(value, nothing);
  }

  std::optional<ExprId> sum(const Guards& guards) {
    const auto terms = sum_of({reduction_.operands[0]}, guards);
    if (!terms || reduce_.continues) return terms;
    return *terms + terms->like(false);
  }

  /// Of the product of these.
  std::optional<Quantity> sum_of(const std::vector<ExprId>& parts, const Guards& guards) {
    const Quantity nothing = of(parts[0]).like(-0.0);
    if (const auto item = parts.size() == 1 ? window_.as_item(parts[0]) : std::nullopt)
      return of(guards.constant).choose(total(Op::add, *item, guards.filter), nothing);
    Factors factors;
    if (kind_of(reduction_.type) != Kind::real || ++terms_ > most_window_terms ||
        !all_of(parts, [&](ExprId part) { return add_factors(factors, part, false); }))
      return std::nullopt;
    if (const auto term = sum_of_term(factors, guards)) return of(guards.constant).choose(*term, nothing);

    for (const ExprId factor : factors.mixed) {
      const auto with = [&](ExprId part, ExprId other) {
        std::vector<ExprId> changed = parts;
        for (ExprId& id : changed) id = replacing(builder_.program, {{part, other}})(id);
        return changed;
      };
      const Expr& expr = exprs_[factor];
      const ExprId inner = expr.is(Op::exp) ? bare(expr.operands[0]) : factor;
      if (const Expr& branch = exprs_[inner]; branch.as<Select>()) {
        std::array sides = {guards, guards};
        if (!add_guard(sides[0], branch.operands[0]) || !add_guard(sides[1], !of(branch.operands[0])))
          return std::nullopt;
        return added(sum_of(with(inner, branch.operands[1]), sides[0]),
                     sum_of(with(inner, branch.operands[2]), sides[1]));
      }
      // Terms with no constant part of their own cancel no more than in the loop.
      const auto is_mixed = [&](ExprId id) { return !window_.is_constant(id) && !window_.as_item(id); };
      if ((expr.is(Op::add) || expr.is(Op::subtract)) && factors.mixed.size() == 1 && any_of(expr.operands, is_mixed)) {
        const Quantity second = of(expr.operands[1]);
        return added(sum_of(with(factor, expr.operands[0]), guards),
                     sum_of(with(factor, expr.is(Op::add) ? second : second.apply(Op::negate)), guards));
      }
    }
    return std::nullopt;
  }

  static std::optional<Quantity> added(std::optional<Quantity> a, std::optional<Quantity> b) {
    return a && b ? std::optional(*a + *b) : std::nullopt;
  }

  bool add_factors(Factors& factors, ExprId id, bool divides) {
    id = bare(id);
    const Expr& expr = exprs_[id];
    if (++factors_ > budget::factors * most_window_terms) return false;
    if (window_.is_constant(id)) {
      factors.constants[divides ? 1 : 0].push_back(outside(id));
    } else if (const auto item = window_.as_item(id)) {
      factors.items[divides ? 1 : 0].push_back(*item);
    } else if (expr.is(Op::multiply) || expr.is(Op::divide)) {
      return add_factors(factors, expr.operands[0], divides) &&
             add_factors(factors, expr.operands[1], divides != expr.is(Op::divide));
    } else if (expr.is(Op::negate)) {
      factors.is_negated = !factors.is_negated;
      return add_factors(factors, expr.operands[0], divides);
    } else {
      factors.mixed.push_back(id);
      return !divides;
    }
    return true;
  }

  Quantity times(Quantity value, const std::array<std::vector<ExprId>, 2>& factors) {
    for (const ExprId factor : factors[0]) value = value == value.like(1.0) ? of(factor) : value * factor;
    for (const ExprId divisor : factors[1]) value = value / divisor;
    return value;
  }

  std::optional<Centred> as_centred(ExprId id, bool may_be_about_mean) {
    const Expr& expr = exprs_[bare(id)];
    if (!expr.is(Op::add) && !expr.is(Op::subtract)) return std::nullopt;
    const std::size_t side = window_.is_constant(expr.operands[1]) ? 0 : 1;
    const ExprId centre = expr.operands[1 - side];
    const auto item = window_.as_item(expr.operands[side]);
    if (!item || !window_.is_constant(centre)) return std::nullopt;
    if (expr.is(Op::add)) return Centred{*item, outside(centre).apply(Op::negate), false};
    if (may_be_about_mean && source_.is_own_mean(expr.operands[side], centre)) {
      means_.insert(centre);
      return Centred{*item, std::nullopt, side == 1};
    }
    return Centred{*item, outside(centre), side == 1};
  }

  /// What one product adds up to, and the values that it is made from.
  struct Addend {
    std::optional<Quantity> value;
    std::vector<ExprId> items;
    std::vector<ExprId> constants;
    bool is_exact = false;  ///< also where it is not finite
  };

  std::optional<Quantity> sum_of_term(const Factors& factors, const Guards& guards) {
    const Quantity one = of(exprs_.literal(1.0, reduction_.type));
    const Quantity weight = times(one, factors.items);
    Addend term;
    if (factors.mixed.empty()) {
      term = {total(Op::add, weight, guards.filter), {weight}, {}};
    } else if (factors.mixed.size() == 1 && exprs_[factors.mixed[0]].is(Op::exp)) {
      term = exponentials(weight, exprs_[factors.mixed[0]].operands[0], guards);
    } else if (weight == one && factors.mixed.size() <= 2) {
      const Expr& first = exprs_[factors.mixed[0]];
      const bool is_square = factors.mixed == std::vector(2, factors.mixed[0]) && first.is(Op::abs) &&
                             exprs_[first.operands[0]].type == first.type;
      term = moments(is_square ? std::vector(2, first.operands[0]) : factors.mixed, guards);
    } else if (factors.mixed.size() == 1) {
      term = weighted(weight, factors.mixed[0], guards);
    }
    if (!term.value) return std::nullopt;

    Quantity value = factors.is_negated ? term.value->apply(Op::negate) : *term.value;
    if (!factors.constants[0].empty() || !factors.constants[1].empty()) {
      const Quantity has_items =
          exprs_.is_true(guards.filter) ? of(guards.filter) : total(Op::bit_or, guards.filter, builder_.program.always);
      // Products that have underflowed by themselves need not have, beside a large factor.
      if (!factors.mixed.empty() || factors.items[0].size() + 2 * factors.items[1].size() > 1) {
        const Quantity is_faint = value.apply(Op::abs) < one.like(one.type() == DType::float32 ? 0x1p-100 : 0x1p-960);
        doubt_ = doubt_ | (of(guards.constant) & has_items & is_faint &
                           (one.like(greatest_factor) < times(one, factors.constants).apply(Op::abs)));
      }
      value = has_items.choose(times(value, factors.constants), one.like(-0.0));
      for (const auto& constants : factors.constants)
        term.constants.insert(term.constants.end(), constants.begin(), constants.end());
      term.is_exact = false;
    }
    if (!term.is_exact) doubt_ = doubt_ | (of(guards.constant) & !value.apply(Op::isfinite) & !meets_nan(term, guards));
    return value;
  }

  /// Then the loop gives NaN too.
  Quantity meets_nan(const Addend& term, const Guards& guards) {
    const auto any_nan = [&](const std::vector<ExprId>& ids) {
      Quantity found = of(exprs_.boolean(false));
      for (const ExprId id : ids) found = found | of(id).apply(Op::isnan);
      return found;
    };
    return total(Op::bit_or, any_nan(term.items), guards.filter) | any_nan(term.constants);
  }

  Addend exponentials(ExprId weight, ExprId exponent, const Guards& guards) {
    const auto centred = as_centred(exponent, false);
    if (!centred) return {};
    const auto with_sign = [&](ExprId id) { return centred->is_negated ? of(id).apply(Op::negate) : of(id); };
    const WindowSummary both =
        summary({WindowMonoid::Family::exponentials}, {weight, with_sign(centred->item)}, guards.filter);
    const Quantity peak = of(both[0]) - with_sign(centred->centre.value());
    doubt_ = doubt_ | (of(guards.constant) & (peak.like(greatest_exponent) < peak));
    Quantity value = of(both[1]) * peak.apply(Op::exp);
    if (!exprs_.is_true(guards.filter))
      value = total(Op::bit_or, guards.filter, builder_.program.always).choose(value, value.like(0.0));
    return {value, {weight, centred->item}, {centred->centre.value()}};
  }

  Addend weighted(ExprId weight, ExprId difference, const Guards& guards) {
    const auto centred = as_centred(difference, false);
    if (!centred) return {};
    const ExprId centre = centred->centre.value();
    const WindowSummary all = summary({WindowMonoid::Family::weighted}, {weight, centred->item}, guards.filter);
    const Quantity value = of(weighted_sum_in(exprs_, all, centre));
    return {centred->is_negated ? value.apply(Op::negate) : value, {weight, centred->item}, {centre}};
  }

  Addend moments(const std::vector<ExprId>& differences, const Guards& guards) {
    // A branch in the item leaves fewer items than its mean is of.
    const bool may_be_about_mean = differences.size() == 2 && terms_ == 1;
    std::vector<Centred> variables;
    for (const ExprId difference : differences) {
      const auto centred = as_centred(difference, may_be_about_mean);
      if (!centred) return {};
      variables.push_back(*centred);
    }
    const bool is_sum = variables.size() == 1;
    const bool is_negated = variables.front().is_negated != (!is_sum && variables.back().is_negated);
    if (!is_sum && variables[0] == variables[1]) variables.pop_back();

    Addend term;
    std::vector<std::optional<ExprId>> centres;
    for (const Centred& variable : variables) {
      term.items.push_back(variable.item);
      centres.push_back(variable.centre);
      if (variable.centre) term.constants.push_back(*variable.centre);
    }
    const WindowSummary all = summary({WindowMonoid::Family::moments}, term.items, guards.filter);
    Quantity value =
        of(is_sum ? centred_sum_in(exprs_, all, term.constants[0]) : centred_products_in(exprs_, all, centres));
    // Beside a mean, the other centre drops out, unless it is not finite.
    if (term.constants.size() == 1 && centres.size() == 2) value = value + of(term.constants[0]) * value.like(0.0);
    term.value = is_negated ? value.apply(Op::negate) : value;
    term.is_exact = !is_sum && (centres.size() == 1 || term.constants.empty());
    return term;
  }

  /// The other doubts are not evaluated then.
  void doubt_first(ExprId condition) { doubt_ = of(exprs_.either(condition, doubt_)); }

  /// Adds the windows in which the loop may fail to the doubt.
  bool doubt_faults() {
    if (!source_.can_fail(window_.reduction)) return true;
    Presence presence = builder_.presence();
    std::set<ExprId> seen;
    for (std::vector pending = {reduction_.operands[0], reduction_.operands[1]}; !pending.empty();) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (exprs_[id].formula || !seen.insert(id).second) continue;
      if (!window_.is_constant(id)) {
        if (!exprs_[id].as<Reduce>())
          pending.insert(pending.end(), exprs_[id].operands.begin(), exprs_[id].operands.end());
        continue;
      }
      // A mean that is written in place fails only where its items do.
      const bool is_items = means_.contains(id) && builder_.has_reduction(id) && !exprs_[id].as<Load>();
      if (source_.can_fail(id) && !is_items) doubt_first(!of(builder_.presence().of(id)));
      presence.know(id, builder_.program.always);
    }
    const auto is_fine = window_.as_item(presence.of_items(reduction_, reduce_.indices.size()));
    if (is_fine && !exprs_.is_true(*is_fine)) doubt_first(!total(Op::bit_and, *is_fine, builder_.program.always));
    return is_fine.has_value();
  }

  ProgramBuilder& builder_;
  Exprs& exprs_;
  const Window& window_;
  const WindowSource& source_;
  const Expr& reduction_;
  const Reduce& reduce_;
  Quantity doubt_;
  std::set<ExprId> means_;  ///< the centres that have dropped out
  int terms_ = 0;
  std::size_t factors_ = 0;
};

}  // namespace

std::optional<WindowValue> value_of(ProgramBuilder& builder, const Window& window, const WindowSource& source) {
  return ValueFinder(builder, window, source).run();
}

}  // namespace ricci::windows
