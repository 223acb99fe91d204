#pragma once

#include "ir/program_builder.hpp"

namespace ricci::sequences {

/// Drops the reads and the tests of `??` that the sizes settle, and the reads of a filter that passes everything. A
/// band that a filter leaves becomes a range, and items are widened only once they are read.
void simplify(ProgramBuilder& builder, Statement& statement);

}  // namespace ricci::sequences
