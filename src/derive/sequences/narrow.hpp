#pragma once

#include "ir/program_builder.hpp"
#include "ir/tree.hpp"

namespace ricci::sequences {

/// Cuts each array that names a sequence, and that only the program sees, down to the positions that are read.
/// `can_fail` is by the statements' origins.
void narrow_named_sequences(ProgramBuilder& builder, Items& tree, const std::vector<bool>& can_fail);

}  // namespace ricci::sequences
