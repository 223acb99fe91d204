#pragma once

#include <string>

#include "plan/plan.hpp"

namespace ricci {

/// For people: the arrays, and for each statement its ranges, its form and its launches.
[[nodiscard]] std::string explain(const Request& request, const Plan& plan, std::string_view source);

}  // namespace ricci
