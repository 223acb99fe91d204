#include "derive/windows/monoids.hpp"

#include <cmath>
#include <limits>

#include "ir/arithmetic.hpp"

namespace ricci::windows {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

std::vector<Quantity> quantities(Exprs& exprs, const std::vector<ExprId>& ids) {
  std::vector<Quantity> all;
  for (const ExprId id : ids) all.emplace_back(exprs, id);
  return all;
}

/// What a scaled product takes out at a time, as a power of two. Each half of it bounds a product that is near 1.
int scale_bits(DType type) { return type == DType::float32 ? 64 : 512; }

/// `value` times the scale where `up`, and over it where `down`.
Quantity scaled(Quantity value, Quantity up, Quantity down) {
  const int bits = scale_bits(value.type());
  const Quantity smaller = down.choose(value.like(std::ldexp(1.0, -bits)), value.like(1.0));
  return value * up.choose(value.like(std::ldexp(1.0, bits)), smaller);
}

WindowSummary nearer_to_one(Quantity value, Quantity power) {
  const int bits = scale_bits(value.type()) / 2;
  const Quantity is_small = value.apply(Op::abs) < value.like(std::ldexp(1.0, -bits));
  const Quantity is_large = value.like(std::ldexp(1.0, bits)) < value.apply(Op::abs);
  return {scaled(value, is_small, is_large), power + (is_large.as(DType::int64) - is_small.as(DType::int64))};
}

Op tie_breaker(const WindowMonoid& monoid) { return monoid.is_reversed ? Op::max : Op::min; }

ExprId no_position(Exprs& exprs, const WindowMonoid& monoid) {
  return exprs.literal(neutral(tie_breaker(monoid), DType::int64), DType::int64);
}

WindowSummary moments_of(Exprs& exprs, const std::vector<Quantity>& items, DType count_type) {
  WindowSummary one = {exprs.literal(true, count_type)};
  for (const Quantity item : items) {
    const Quantity is_finite = item.apply(Op::isfinite);
    one.insert(one.end(), {is_finite.choose(item, item.like(0.0)), is_finite.choose(item.like(0.0), item)});
  }
  one.push_back(exprs.apply(Op::multiply, one[2], one.back()));
  return one;
}

WindowSummary join_moments(const std::vector<Quantity>& left, const std::vector<Quantity>& right, bool is_dense) {
  const DType type = left.back().type();
  const Quantity zero = left.back().like(0.0);
  const Quantity own = left[0].as(type);
  const Quantity other = right[0].as(type);
  const Quantity has_left = is_dense ? (zero < zero).like(true) : left[0].is_positive();
  const Quantity counts = own * other * (own + other);
  const Quantity weight = (is_dense ? counts : counts.apply(Op::max, zero.like(1.0))).apply(Op::rsqrt);

  WindowSummary both = {left[0] + right[0]};
  std::vector<Quantity> gaps;  // between the means, each times the root of `own * other / (own + other)`
  for (std::size_t k = 1; k + 1 < left.size(); k += 2) {
    const Quantity pivot = has_left.choose(left[k], right[k]);
    const Quantity shifted = right[k + 1] + other * (right[k] - pivot);
    both.insert(both.end(), {pivot, left[k + 1] + shifted});
    gaps.push_back((shifted * own - left[k + 1] * other) * weight);
  }
  Quantity between = gaps.front() * gaps.back();
  // Only an item's own square may make a sum of squares NaN.
  if (gaps.size() == 1) between = between.apply(Op::fmin, zero.like(infinity));
  both.push_back(left.back() + (right.back() + between));
  return both;
}

/// The mean less a centre.
Quantity distance(const std::vector<Quantity>& moments, std::size_t variable, ExprId centre) {
  const Quantity pivot = moments[1 + 2 * variable];
  return pivot - centre + moments[2 + 2 * variable] / moments[0].as(pivot.type());
}

}  // namespace

WindowSummary WindowMonoid::lift(Exprs& exprs, const std::vector<ExprId>& items, ExprId filter) const {
  const Quantity item(exprs, items[0]);
  const Quantity zero = item.like(false);
  WindowSummary one = items;
  WindowSummary none;
  switch (family) {
    case Family::plain: none = {item.like(neutral(op, item.type()))}; break;
    case Family::scaled_product:
      one = nearer_to_one(item, {exprs, exprs.integer(0)});
      one = nearer_to_one({exprs, one[0]}, {exprs, one[1]});
      none = {item.like(true), exprs.integer(0)};
      break;
    case Family::position: none = {item.like(neutral(op, item.type())), no_position(exprs, *this)}; break;
    case Family::moments:
      one = moments_of(exprs, quantities(exprs, items), count_type);
      none.assign(one.size(), zero);
      none[0] = exprs.literal(false, count_type);
      break;
    case Family::weighted:
      one = {item.apply(Op::abs), items[1], item, zero};
      none = {item.like(-1.0), zero, zero, zero};
      break;
    case Family::exponentials:
      one = {items[1], items[0]};
      none = {item.like(-infinity), zero};
      break;
  }
  for (std::size_t k = 0; k < one.size(); ++k) one[k] = exprs.select(filter, one[k], none[k]);
  return one;
}

WindowSummary WindowMonoid::join(Exprs& exprs, const WindowSummary& left, const WindowSummary& right) const {
  const std::vector<Quantity> a = quantities(exprs, left);
  const std::vector<Quantity> b = quantities(exprs, right);
  switch (family) {
    case Family::plain: break;
    case Family::scaled_product: return nearer_to_one(a[0] * b[0], a[1] + b[1]);
    case Family::position: {
      const Quantity best = a[0].apply(op, b[0]);
      const auto candidate = [&](const std::vector<Quantity>& side) {
        const Quantity has_it = side[0].equals(best);
        const Quantity wins = is_inexact(best.type()) ? has_it | side[0].apply(Op::isnan) : has_it;
        return wins.choose(side[1], no_position(exprs, *this));
      };
      return {best, candidate(a).apply(tie_breaker(*this), candidate(b))};
    }
    case Family::moments: return join_moments(a, b, is_dense);
    case Family::weighted: {
      const Quantity pivot = (a[0] < b[0]).choose(b[1], a[1]);
      const Quantity shifts = a[2] * (a[1] - pivot) + b[2] * (b[1] - pivot);
      return {a[0].apply(Op::max, b[0]), pivot, a[2] + b[2], a[3] + (b[3] + shifts)};
    }
    case Family::exponentials: {
      const Quantity peak = a[0].apply(Op::max, b[0]);
      const auto share = [&](const std::vector<Quantity>& side) {
        return side[1] * side[0].equals(peak).choose(peak.like(0.0), side[0] - peak).apply(Op::exp);
      };
      return {peak, share(a) + share(b)};
    }
  }
  return {a[0].apply(op, b[0])};
}

std::vector<std::optional<ExprId>> WindowMonoid::foreseen(Exprs& exprs, const WindowSummary& leftmost,
                                                          ExprId count) const {
  std::vector<std::optional<ExprId>> known(leftmost.size());
  if (family != Family::moments || !is_dense) return known;
  known[0] = exprs.apply(Op::multiply, leftmost[0], exprs.convert(count, count_type));
  for (std::size_t k = 1; k + 1 < known.size(); k += 2) known[k] = leftmost[k];
  return known;
}

ExprId product_in(Exprs& exprs, const WindowSummary& scaled_product) {
  Quantity value(exprs, scaled_product[0]);
  const Quantity power(exprs, scaled_product[1]);
  // Three scales take any value that is near 1 out of range.
  for (std::int64_t k = 0; k < 3; ++k) value = scaled(value, power.like(k) < power, power < power.like(-k));
  return value;
}

ExprId position_in(Exprs& exprs, const WindowMonoid& monoid, const WindowSummary& position, ExprId otherwise) {
  if (monoid.is_dense) return position[1];
  return Quantity(exprs, position[1]).equals(no_position(exprs, monoid)).choose(otherwise, position[1]);
}

ExprId centred_sum_in(Exprs& exprs, const WindowSummary& moments, ExprId centre) {
  const std::vector<Quantity> own = quantities(exprs, moments);
  return own[0].is_positive().choose(own[2] + own[0].as(own[1].type()) * (own[1] - centre), own[1].like(0.0));
}

ExprId weighted_sum_in(Exprs& exprs, const WindowSummary& weighted, ExprId centre) {
  const std::vector<Quantity> own = quantities(exprs, weighted);
  const Quantity zero = own[0].like(0.0);
  return (own[0] < zero).choose(zero, own[3] + own[2] * (own[1] - centre));
}

ExprId centred_products_in(Exprs& exprs, const WindowSummary& moments,
                           const std::vector<std::optional<ExprId>>& centres) {
  const std::vector<Quantity> own = quantities(exprs, moments);
  const Quantity products = own.back();
  const Quantity nan = products.like(std::numeric_limits<double>::quiet_NaN());
  if (!centres.front() || !centres.back()) {
    // An infinite mean, less the item that makes it so.
    Quantity is_finite(exprs, exprs.boolean(true));
    for (std::size_t k = 0; k < centres.size(); ++k)
      is_finite = centres[k] ? is_finite : is_finite & own[2 + 2 * k].apply(Op::isfinite);
    return is_finite.choose(products, nan);
  }
  const Quantity centre(exprs, centres.front().value());
  Quantity total = products + own[0].as(products.type()) * distance(own, 0, centre) *
                                  distance(own, centres.size() - 1, centres.back().value());
  if (centres.size() == 1) {
    // The sum tells which infinities there are.
    const Quantity meets_one = centre.apply(Op::isinf) & (own[2].apply(Op::isnan) | own[2].equals(centre));
    total = own[2].apply(Op::isfinite).choose(total, (meets_one | centre.apply(Op::isnan)).choose(nan, products));
  }
  return own[0].is_positive().choose(total, products.like(0.0));
}

}  // namespace ricci::windows
