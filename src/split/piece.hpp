#pragma once

#include <memory>

#include "ricci/kernel.hpp"
#include "split/step.hpp"

namespace ricci::split {

/// One task's script as a program with no results. Its arguments are the whole program's host scalars, and then the
/// windows of `step.ports_in[role]`, named "window 0" and so on by port. Its indices and subscripts count from the
/// task's own corner, so that like tasks share their compiled code; its values and its errors are the whole's.
[[nodiscard]] Program make_piece(const std::shared_ptr<const Program>& whole, std::span<const Argument> arguments,
                                 const Step& step, Role role, const Box& task);

}  // namespace ricci::split
