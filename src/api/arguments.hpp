#pragma once

#include <span>

#include "ir/program.hpp"
#include "runtime/runtime.hpp"

// What a call's arguments must be, apart from what the program says of their sizes. A program's own arguments come
// first, and then any `out`.

namespace ricci {

[[nodiscard]] const View* view_in(const Argument& argument);

/// The one device that all the arrays are on. Also refuses views that cannot be arrays.
[[nodiscard]] Device device_of(std::span<const Argument> arguments);

/// The runtime that can reach the arrays.
[[nodiscard]] Runtime& runtime_for(Device device, std::span<const Argument> arguments, bool trusted);

/// The positions of the arguments that a call writes.
[[nodiscard]] std::vector<std::size_t> written_arguments(const Program& program, std::size_t out_count);

/// Refuses targets that are read-only or overlap, and an `out` that does not fit its result.
void check_targets(const Program& program, std::span<const Argument> arguments,
                   const Table<ArrayId, std::vector<std::int64_t>>& shapes);

}  // namespace ricci
