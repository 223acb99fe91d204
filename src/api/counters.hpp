#pragma once

#include "api/executable.hpp"
#include "raise/raise.hpp"

namespace ricci {

// Programs that tell the host sizes which data decide: the lengths of sequences, and for a gradient, the steps of
// loops. See derive/lengths.hpp and `count_steps_of`.

/// Runs it on the device, and waits. `arguments` are its own.
[[nodiscard]] std::vector<std::int64_t> run_counter(const Executable& counter, std::span<const Argument> arguments,
                                                    Runtime& runtime, Stream stream, Caller& caller);
[[nodiscard]] std::vector<std::int64_t> interpret_counter(const Program& counter, std::span<const Argument> arguments);

/// Runs a program with room, waits for its lengths, and gives the caller its results at those. See `Roomy`.
void run_and_trim(const Executable& roomy, std::span<const std::optional<std::size_t>> lengths,
                  std::span<const Argument> arguments, std::span<const std::size_t> positions, Runtime& runtime,
                  Stream stream, Caller& caller);

/// Each loop with its count, rounded up so that few plans serve all.
[[nodiscard]] StepCounts with_counts(StepCounts loops, std::span<const std::int64_t> counts);

}  // namespace ricci
