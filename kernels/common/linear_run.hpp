#pragma once

#include "kernels/common/wide.hpp"

namespace ricci::kernel {

/// `scale * state + shift`, for a state of `Order` values. With `OnlyScales`, only a constant has a shift: adding even
/// a zero would lose the sign of a product that is zero.
template <class Wide, int Order, bool OnlyScales>
struct LinearRun {
  using Carry = Lanes<Wide, Order>;
  /// Beyond this, products of matrices are loops over memory, which keeps compiles short.
  static constexpr bool small = Order * sizeof(Wide) <= 32;

  Wide scale[Order][Order];
  Carry shift;
  u32 reach[Order];  ///< the entries of each row of `scale` that are part of the formula: see `Reach`

  RICCI_FN static LinearRun constant(const Carry& carry) { return {{}, carry, {}}; }

  RICCI_FN bool is_constant() const {
    u32 any = 0;
    for (const u32 row : reach) any |= row;
    return any == 0;
  }

  RICCI_FN Carry apply(const Carry& state) const {
    if constexpr (OnlyScales) return reach[0] == 0 ? shift : Carry{wide::multiply(scale[0][0], state[0])};
    Carry result = shift;
    for_each([&](int i) {
      for_each([&](int j) {
        if ((reach[i] >> j & 1) != 0) result[i] = wide::multiply_add(scale[i][j], state[j], result[i]);
      });
    });
    return result;
  }

  RICCI_FN LinearRun then(const LinearRun& later) const {
    if constexpr (small) {
      return product(*this, later);
    } else {
      return large_product(*this, later);
    }
  }

  /// This run, `count` times over, which is at least 1.
  RICCI_FN LinearRun repeated(i64 count) const {
    LinearRun base = *this;
    for (; count % 2 == 0; count /= 2) base = base.then(base);
    LinearRun result = base;
    while ((count /= 2) > 0) {
      base = base.then(base);
      if (count % 2 == 1) result = result.then(base);
    }
    return result;
  }

  /// The largest that the terms of `apply(state)` are.
  RICCI_FN f64 size(const Carry& state) const {
    f64 largest = 0;
    for_each([&](int i) {
      f64 total = wide::magnitude(shift[i]);
      for_each([&](int j) {
        if ((reach[i] >> j & 1) != 0) total += wide::magnitude(scale[i][j]) * wide::magnitude(state[j]);
      });
      largest = op::max(largest, total);
    });
    return largest;
  }

  RICCI_FN f64 gain() const {
    f64 total = 0;
    for_each([&](int i) { for_each([&](int j) { total += wide::magnitude(scale[i][j]); }); });
    return total;
  }

  /// Whether its powers grow faster than a polynomial, as far as the power of 2 to the `doublings` shows.
  RICCI_FN bool is_unstable(int doublings) const {
    LinearRun power = *this;
    f64 before = 0;
    f64 after = gain();
    RICCI_NO_UNROLL
    for (int k = 0; k < doublings; ++k) {
      if (after < 1) return false;
      power = power.then(power);
      before = after;
      after = power.gain();
    }
    return !(after <= before * (2 << Order)) || op::isinf(after);
  }

 private:
  template <class Visit>
  RICCI_FN static void for_each(Visit visit) {
    if constexpr (small) {
      RICCI_UNROLL_SHORT
      for (int k = 0; k < Order; ++k) visit(k);
    } else {
      RICCI_NO_UNROLL
      for (int k = 0; k < Order; ++k) visit(k);
    }
  }

  RICCI_FN static LinearRun product(const LinearRun& earlier, const LinearRun& later) {
    LinearRun result{{}, later.apply(earlier.shift), {}};
    for_each([&](int i) {
      Wide row[Order] = {};
      u32 reach = 0;
      for_each([&](int j) {
        reach |= (later.reach[i] >> j & 1) != 0 ? earlier.reach[j] : 0;
        RICCI_UNROLL_SHORT
        for (int k = 0; k < Order; ++k) row[k] = wide::multiply_add(later.scale[i][j], earlier.scale[j][k], row[k]);
      });
      RICCI_UNROLL_SHORT
      for (int k = 0; k < Order; ++k) result.scale[i][k] = row[k];
      result.reach[i] = reach;
    });
    return result;
  }

  RICCI_APART static LinearRun large_product(const LinearRun& earlier, const LinearRun& later) {
    return product(earlier, later);
  }
};

}  // namespace ricci::kernel
