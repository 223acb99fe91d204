#pragma once

#include <functional>

#include "ir/program.hpp"

namespace ricci {

using Versions = Table<ArrayId, VersionId>;

/// Numbers the versions of the arrays, and lists the blocks that the program's statements are in. `finish` gets each
/// statement in turn, to give its loads the versions that they see.
void number_versions(Program& program, const std::function<void(Statement&, const Versions&)>& finish);

}  // namespace ricci
