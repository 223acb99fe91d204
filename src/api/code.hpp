#pragma once

#include "plan/plan.hpp"
#include "runtime/runtime.hpp"

namespace ricci {

/// For each command that is a launch, its compiled entry point. Those that the process lacks compile side by side. A
/// CPU's seldom ones are left out.
[[nodiscard]] std::vector<void*> entries_of(std::span<const Command> commands, Runtime& runtime);

/// Has the CPU's compiler start on launches that neither the process nor the disk cache has. Returns whether it has
/// started on any.
[[nodiscard]] bool start_compiles(std::span<const Command> commands);

/// Fills the disk cache with every launch's code: for a GPU of this compute capability, or else for the CPU.
void compile_ahead(std::span<const Command> commands, std::optional<int> capability);

}  // namespace ricci
