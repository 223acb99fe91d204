#pragma once

#include "plan/plan.hpp"
#include "runtime/runtime.hpp"

namespace ricci {

/// For each step that is a launch, its compiled entry point. Those that the process lacks compile side by side.
[[nodiscard]] std::vector<void*> entries_of(const std::vector<Command>& steps, Runtime& runtime);

}  // namespace ricci
