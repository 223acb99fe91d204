#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Room for each part's result, if there are several.
[[nodiscard]] KernelArgument add_partials(PlanBuilder& builder, const Routine& routine, std::int64_t outputs,
                                          std::int64_t parts);
/// Of the launch that combines those.
[[nodiscard]] Cost cost_of_combining(const Routine& routine, std::int64_t outputs, std::int64_t parts);

}  // namespace ricci
