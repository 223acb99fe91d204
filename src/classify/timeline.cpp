#include "classify/timeline.hpp"
#include "ir/substitute.hpp"

namespace ricci {

bool Timeline::is_own(const Affine& form) const {
  // Small enough that no product or difference of these terms overflows.
  const auto is_small = [](std::int64_t value, int bits) { return value >> bits == 0 || value >> bits == -1; };
  return is_small(form.constant, 56) && is_small(steps_.start, 36) && is_small(steps_.last(), 36) &&
         all_of(form.coefficients, [&](const auto& term) {
           return is_small(term.second, 20) && (term.first == time_ || contains(fixed_, term.first));
         });
}

std::optional<Element> Timeline::element(ArrayId array, const std::vector<ExprId>& subscripts) const {
  Element result{array, subscripts, {}};
  for (const ExprId subscript : subscripts) {
    const auto form = sizes_.affine(subscript);
    if (!form || !is_own(*form)) return std::nullopt;
    result.forms.push_back(*form);
  }
  return result;
}

bool Timeline::moves(const Element& element) const {
  return any_of(element.forms, [&](const Affine& form) { return form.coefficients.contains(time_); });
}

bool Timeline::is_always_within(const Element& element) const {
  for (std::size_t axis = 0; axis < element.subscripts.size(); ++axis) {
    if (!sizes_.always_within(element.subscripts[axis], sizes_.extent(element.array, axis))) return false;
  }
  return true;
}

Element Timeline::with_time(const Element& element, ExprId time) const {
  Element result{element.array, {}, {}};
  for (const ExprId subscript : element.subscripts) {
    result.subscripts.push_back(substitute(program_, subscript, {{time_, time}}));
    result.forms.push_back(sizes_.affine(result.subscripts.back()).value());
  }
  return result;
}

Element Timeline::earlier(const Element& element, std::int64_t lag) const {
  return with_time(element, program_.exprs.plus(program_.exprs.index(time_), -lag * steps_.step));
}

std::optional<Element> Timeline::at_start(const Element& element) const {
  Element first = with_time(element, program_.exprs.integer(steps_.start));
  for (std::size_t axis = 0; axis < first.forms.size(); ++axis) {
    const auto reach = sizes_.interval(first.forms[axis]);
    if (reach && (reach->high < 0 || reach->low >= sizes_.extent(first.array, axis))) return std::nullopt;
  }
  return first;
}

Timeline::Relation Timeline::relate(const Element& one, const Element& other) const {
  if (one.array != other.array) return {};
  bool known = true;
  std::optional<std::int64_t> lag;
  for (std::size_t axis = 0; axis < one.forms.size(); ++axis) {
    const Affine& a = one.forms[axis];
    const Affine& b = other.forms[axis];
    if (a.coefficients != b.coefficients) {
      const auto first = sizes_.interval(a);
      const auto second = sizes_.interval(b);
      if (first && second && (first->high < second->low || second->high < first->low)) return {};
      known = false;
      continue;
    }
    const std::int64_t gap = b.constant - a.constant;
    const std::int64_t pace = a.coefficients.contains(time_) ? a.coefficients.at(time_) * steps_.step : 0;
    if (pace == 0 ? gap != 0 : gap % pace != 0 || (lag && lag != gap / pace)) return {};
    if (pace != 0) lag = gap / pace;
  }
  return {true, known ? std::optional(lag.value_or(0)) : std::nullopt};
}

std::optional<std::pair<bool, std::int64_t>> Timeline::settle(const Expr& comparison, std::int64_t latest) const {
  const auto is_affine = [&](ExprId side) {
    const auto form = sizes_.affine(side);
    return form && is_own(*form);
  };
  if (!comparison.as<Apply>() || !all_of(comparison.operands, is_affine)) return std::nullopt;
  for (std::int64_t step = 0; step <= latest; ++step) {
    const auto before =
        sizes_.narrow(time_, Steps{steps_.at(step), steps_.step, std::max<std::int64_t>(1, steps_.count - step)});
    const auto truth = sizes_.settle(comparison);
    sizes_.narrow(time_, before);
    if (truth) return std::pair(*truth, step);
  }
  return std::nullopt;
}

}  // namespace ricci
