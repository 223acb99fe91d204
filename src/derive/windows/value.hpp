#pragma once

#include "derive/windows/monoids.hpp"
#include "derive/windows/window.hpp"

namespace ricci::windows {

/// Items in terms of a window's positions, and what joins them.
struct WindowItems {
  WindowMonoid monoid;
  std::vector<ExprId> values;
  ExprId filter;
};

/// A window's reduction in terms of summaries.
struct WindowValue {
  ExprId value;  ///< which cannot fail
  /// Where only the loop can tell the answer: it would fail, or a factor that has been taken out of it meets an
  /// infinity.
  ExprId is_doubtful;
};

struct WindowSource {
  /// Gives the summary of the items that one reduction covers.
  std::function<WindowSummary(const WindowItems&)> summary_of;
  /// Of a part of the reduction.
  std::function<bool(ExprId)> can_fail;
  /// Whether a centre is the mean of an item, over the same reduction.
  std::function<bool(ExprId item, ExprId centre)> is_own_mean;
};

/// None if the reduction is not made of monoids. A sum of reals may have parts that are constant in each window: as
/// factors, in an exponent, or as the centres of one or two factors.
[[nodiscard]] std::optional<WindowValue> value_of(ProgramBuilder& builder, const Window& window,
                                                  const WindowSource& source);

}  // namespace ricci::windows
