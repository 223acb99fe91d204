#pragma once

#include <functional>
#include <span>

#include "ir/fault.hpp"

namespace ricci {

/// Runs the program as its plain loop, on host memory. It is the oracle of the tests, so it is written for clarity, and
/// shares nothing with the planner or the kernels.
///
/// `results` is memory for each result. `on_fault` may throw; if it returns, a bad read gives 0 and a bad write is
/// skipped. `poll` is called now and then, and may throw too. With `fuses`, a product that kernels fuse into a sum is
/// not rounded either.
void interpret(const Program& program, std::span<const Argument> arguments, std::span<const View> results,
               const std::function<void(const Fault&)>& on_fault, const std::function<void()>& poll,
               bool fuses = false);

}  // namespace ricci
