#pragma once

#include <string>
#include <string_view>

#include "api/reports.hpp"

namespace ricci {

struct Explanation {
  /// The arrays, and each statement's form, loops and launches.
  std::string text;
  std::int64_t scratch_bytes = 0;
  std::vector<LaunchReport> launches;
};

[[nodiscard]] Explanation explain(const Request& request, const Plan& plan, std::string_view source);

}  // namespace ricci
