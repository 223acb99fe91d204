#pragma once

#include "classify/region.hpp"
#include "ir/program_builder.hpp"
#include "split/step.hpp"

namespace ricci::split {

/// Makes a step `scanned` if its last dimension, which is time, has a monoid. Its others must be among `rows`.
/// Otherwise it stays in order. Only a native monoid's summary is parallel work for a GPU.
void scan_if_possible(ProgramBuilder& builder, Step& step, const std::vector<Row>& rows, bool regroup,
                      bool only_native);

}  // namespace ricci::split
