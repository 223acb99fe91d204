#include "ir/linear.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace ricci {
namespace {

using Rows = std::vector<Linear>;

std::int64_t term(const Linear& row, std::size_t unknown) {
  return unknown < row.terms.size() ? row.terms[unknown] : 0;
}

/// Adds `row >= 0`, rounded to integers, unless a row as strong is there. False if it cannot hold.
bool insert(Rows& rows, Linear row) {
  if (row.overflowed) return true;
  while (row.terms.size() > 1 && row.terms.back() == 0) row.terms.pop_back();
  std::int64_t divisor = 0;
  for (std::size_t k = 1; k < row.terms.size(); ++k) divisor = std::gcd(divisor, row.terms[k]);
  if (divisor == 0) return row.terms[0] >= 0;
  const bool rounds_down = row.terms[0] % divisor < 0;
  for (std::int64_t& coefficient : row.terms) coefficient /= divisor;
  if (rounds_down) --row.terms[0];
  for (Linear& other : rows) {
    if (std::equal(row.terms.begin() + 1, row.terms.end(), other.terms.begin() + 1, other.terms.end())) {
      other.terms[0] = std::min(other.terms[0], row.terms[0]);
      return true;
    }
  }
  rows.push_back(std::move(row));
  return true;
}

struct Choice {
  std::size_t unknown = 0;  ///< 0 if none is left
  bool is_exact = true;
};

/// The unknown that is cheapest to eliminate, preferring those for which elimination is exact.
Choice pick_unknown(const Rows& rows) {
  std::size_t width = 0;
  for (const Linear& row : rows) width = std::max(width, row.terms.size());
  std::size_t best = 0;
  std::pair<bool, std::size_t> best_cost;
  for (std::size_t unknown = 1; unknown < width; ++unknown) {
    std::size_t lower = 0;
    std::size_t upper = 0;
    bool scaled_lower = false;
    bool scaled_upper = false;
    for (const Linear& row : rows) {
      const std::int64_t coefficient = term(row, unknown);
      lower += coefficient > 0 ? 1 : 0;
      upper += coefficient < 0 ? 1 : 0;
      scaled_lower = scaled_lower || coefficient > 1;
      scaled_upper = scaled_upper || coefficient < -1;
    }
    const std::pair cost(scaled_lower && scaled_upper, lower * upper);
    if (lower + upper > 0 && (best == 0 || cost < best_cost)) {
      best = unknown;
      best_cost = cost;
    }
  }
  return {best, !best_cost.first};
}

/// If two rows make an equation, eliminates one of its unknowns exactly: a change of unknowns by Euclid's algorithm
/// leaves it with only one. Returns false if there is no equation.
bool solve_equation(Rows& rows) {
  const auto is_equation = [&](const Linear& row) {
    const Linear opposite = -1 * row;
    return std::any_of(rows.begin(), rows.end(), [&](const Linear& other) { return other.terms == opposite.terms; });
  };
  const auto position = static_cast<std::size_t>(std::find_if(rows.begin(), rows.end(), is_equation) - rows.begin());
  if (position == rows.size()) return false;
  for (;;) {
    const Linear equation = rows[position];
    if (equation.overflowed) return true;
    std::size_t least = 0;
    for (std::size_t k = 1; k < equation.terms.size(); ++k) {
      if (equation.terms[k] != 0 && (least == 0 || std::abs(equation.terms[k]) < std::abs(equation.terms[least])))
        least = k;
    }
    // With a coefficient of 1, this is the whole solution.
    const bool solves = std::abs(equation.terms[least]) == 1;
    Linear shift = equation;
    for (std::int64_t& coefficient : shift.terms) coefficient /= equation.terms[least];
    if (!solves) shift.terms[0] = shift.terms[least] = 0;
    for (Linear& row : rows) row = combine(1, row, -term(row, least), shift);
    if (solves) return true;
  }
}

bool rows_may_hold(Rows rows, std::int64_t& budget) {
  constexpr std::size_t most_rows = 200;
  for (Choice choice = pick_unknown(rows); choice.unknown != 0; choice = pick_unknown(rows)) {
    const std::size_t unknown = choice.unknown;
    Rows next;
    if (!choice.is_exact && solve_equation(rows)) {
      if (!std::all_of(rows.begin(), rows.end(), [&](const Linear& row) { return insert(next, row); })) return false;
      rows = std::move(next);
      continue;
    }
    for (const Linear& lower : rows) {
      const std::int64_t a = term(lower, unknown);
      if (a == 0) insert(next, lower);
      for (std::size_t k = 0; a > 0 && k < rows.size(); ++k) {
        const std::int64_t b = term(rows[k], unknown);
        if (b < 0 && !insert(next, combine(-b, lower, a, rows[k]))) return false;
      }
      if (next.size() > most_rows || --budget < 0) return true;
    }
    rows = std::move(next);
  }
  return true;
}

bool search(Rows rows, std::vector<const std::vector<Claim>*> open, const Claim& claim, std::int64_t& budget) {
  for (const Linear& row : claim.at_least_zero) {
    if (--budget < 0) return true;
    if (!insert(rows, row)) return false;
  }
  if (!rows_may_hold(rows, budget)) return false;
  for (auto choice = claim.choices.rbegin(); choice != claim.choices.rend(); ++choice) open.push_back(&*choice);
  if (open.empty() || --budget < 0) return true;
  const std::vector<Claim>& alternatives = *open.back();
  open.pop_back();
  return std::any_of(alternatives.begin(), alternatives.end(),
                     [&](const Claim& alternative) { return search(rows, open, alternative, budget); });
}

}  // namespace

Linear Linear::unknown(std::size_t number) {
  Linear form{std::vector<std::int64_t>(number + 1)};
  form.terms[number] = 1;
  return form;
}

bool Linear::is_constant() const {
  return !overflowed && std::all_of(terms.begin() + 1, terms.end(), [](std::int64_t value) { return value == 0; });
}

Linear combine(std::int64_t a, const Linear& x, std::int64_t b, const Linear& y) {
  Linear sum{std::vector<std::int64_t>(std::max(x.terms.size(), y.terms.size())), x.overflowed || y.overflowed};
  for (std::size_t k = 0; k < sum.terms.size(); ++k) {
    std::int64_t left = 0;
    std::int64_t right = 0;
    sum.overflowed = sum.overflowed || __builtin_mul_overflow(a, term(x, k), &left) ||
                     __builtin_mul_overflow(b, term(y, k), &right) ||
                     __builtin_add_overflow(left, right, &sum.terms[k]) ||
                     sum.terms[k] == std::numeric_limits<std::int64_t>::min();
  }
  return sum;
}

Claim operator&&(Claim a, const Claim& b) {
  a.at_least_zero.insert(a.at_least_zero.end(), b.at_least_zero.begin(), b.at_least_zero.end());
  a.choices.insert(a.choices.end(), b.choices.begin(), b.choices.end());
  return a;
}

Claim operator||(Claim a, Claim b) {
  const auto is_never = [](const Claim& claim) {
    return std::any_of(claim.at_least_zero.begin(), claim.at_least_zero.end(),
                       [](const Linear& row) { return row.is_constant() && row.terms[0] < 0; });
  };
  if (is_never(a)) return b;
  if (is_never(b)) return a;
  Claim either;
  either.choices.emplace_back();
  either.choices[0].push_back(std::move(a));
  either.choices[0].push_back(std::move(b));
  return either;
}

bool may_hold(const Claim& claim) {
  std::int64_t budget = 50'000;
  return search({}, {}, claim, budget);
}

}  // namespace ricci
