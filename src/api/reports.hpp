#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace ricci {

/// A kernel's launch, or a call to a BLAS, as users and tests see it.
struct LaunchReport {
  std::string_view kind;  ///< a skeleton's name, or "BLAS"
  std::size_t statement = 0;
  std::int64_t times = 1;  ///< in one call
  Cost cost;               ///< of each time
  std::int64_t scratch_bytes = 0;
  /// How many steps each of its threads takes in order, over all the times, if the call then has no wider work.
  double steps_in_order = 1;
  bool is_narrow = false;  ///< it leaves many of those to a handful of threads
  std::string description;

  [[nodiscard]] bool is_serial() const { return cost.width == 1 && steps_in_order > 1; }
};

[[nodiscard]] std::vector<LaunchReport> report_launches(const Request& request, const Plan& plan);

/// Why its steps run in order, and on the next line any remedy.
[[nodiscard]] std::string why_in_order(const Request& request, const Plan& plan, const LaunchReport& launch);

/// If the plan leaves very many steps to a few of a GPU's threads, says so.
[[nodiscard]] std::optional<std::string> warning_for(const Request& request, const Plan& plan, std::string_view source);

}  // namespace ricci
