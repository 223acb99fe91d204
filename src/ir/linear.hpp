#pragma once

#include <cstdint>
#include <vector>

namespace ricci {

/// `terms[0] + terms[1] * x1 + terms[2] * x2 + ...` over integer unknowns; missing terms are 0.
struct Linear {
  std::vector<std::int64_t> terms = {0};
  bool overflowed = false;  ///< then nothing is known about it

  [[nodiscard]] static Linear constant(std::int64_t value) { return {{value}}; }
  [[nodiscard]] static Linear unknown(std::size_t number);
  [[nodiscard]] bool is_constant() const;
};

/// `a * x + b * y`.
[[nodiscard]] Linear combine(std::int64_t a, const Linear& x, std::int64_t b, const Linear& y);
[[nodiscard]] inline Linear operator+(const Linear& x, const Linear& y) { return combine(1, x, 1, y); }
[[nodiscard]] inline Linear operator-(const Linear& x, const Linear& y) { return combine(1, x, -1, y); }
[[nodiscard]] inline Linear operator+(const Linear& x, std::int64_t c) { return x + Linear::constant(c); }
[[nodiscard]] inline Linear operator*(std::int64_t a, const Linear& x) { return combine(a, x, 0, {}); }

/// All of `at_least_zero` hold, and at least one alternative of each of `choices`. Empty, it is true.
struct Claim {
  std::vector<Linear> at_least_zero;
  std::vector<std::vector<Claim>> choices;

  [[nodiscard]] static Claim never() { return {{Linear::constant(-1)}, {}}; }
};

[[nodiscard]] Claim operator&&(Claim a, const Claim& b);
[[nodiscard]] Claim operator||(Claim a, Claim b);
[[nodiscard]] inline Claim at_most(const Linear& x, const Linear& y) { return {{y - x}, {}}; }
[[nodiscard]] inline Claim below(const Linear& x, const Linear& y) { return at_most(x + 1, y); }
[[nodiscard]] inline Claim same(const Linear& x, const Linear& y) { return {{y - x, x - y}, {}}; }
[[nodiscard]] inline Claim differs(const Linear& x, const Linear& y) { return below(x, y) || below(y, x); }

/// False only if no integers satisfy `claim`. Fourier-Motzkin elimination with the rounding and the
/// equations of Pugh's Omega test (1991), under a fixed budget: beyond that, the answer is true.
[[nodiscard]] bool may_hold(const Claim& claim);

}  // namespace ricci
