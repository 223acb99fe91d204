#pragma once

#include "api/executable.hpp"
#include "raise/raise.hpp"

namespace ricci {

// A gradient through loops whose steps data decide first runs a program that counts them: see `count_steps_of`.

/// Runs it on the device, and waits. `arguments` are its own.
[[nodiscard]] std::vector<std::int64_t> run_counter(const Executable& counter, std::span<const Argument> arguments,
                                                    Runtime& runtime, Stream stream, Caller& caller);
[[nodiscard]] std::vector<std::int64_t> interpret_counter(const Program& counter, std::span<const Argument> arguments);

/// Each loop with its count, rounded up so that few plans serve all.
[[nodiscard]] StepCounts with_counts(StepCounts loops, std::span<const std::int64_t> counts);

}  // namespace ricci
