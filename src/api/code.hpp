#pragma once

#include "plan/plan.hpp"
#include "runtime/runtime.hpp"

namespace ricci {

/// For each step that is a launch, its compiled entry point. Those that the process lacks compile side by side. A CPU's
/// seldom ones are left out.
[[nodiscard]] std::vector<void*> entries_of(std::span<const Command> steps, Runtime& runtime);

}  // namespace ricci
