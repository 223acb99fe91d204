#pragma once

#include "classify/region.hpp"
#include "ir/program_builder.hpp"
#include "split/step.hpp"

namespace ricci::split {

/// Makes a step `scanned` if its last dimension, which is time, has an algebra. Its others must be among `rows`.
/// Otherwise it stays in order, and its description says why.
void scan_if_possible(ProgramBuilder& builder, Step& step, const std::vector<Row>& rows, bool regroup);

}  // namespace ricci::split
