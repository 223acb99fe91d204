#pragma once

#include <string_view>

#include "ir/program.hpp"

// The invariants that passes rely on. A broken one throws an `InternalError` that names `pass`, so that a bug in ricci
// is an error and never a number.

namespace ricci {

/// Each index has one binder, is used only inside it, and has that binder's bounds as its range. Types and ranks agree.
/// Each load names the version of its array that reaches it.
void verify(const Program& program, std::string_view pass);

/// The same for one statement, but for its versions: the planner makes such statements beside the program's own. They
/// may use the index of a block, and `outer`.
void verify(const Program& program, const Statement& statement, std::string_view pass,
            std::optional<IndexId> outer = std::nullopt);

}  // namespace ricci
