#pragma once

#include "derive/slabs/pieces.hpp"

namespace ricci::slabs {

/// Gives each piece the first pass over the slabs in which all that it reads is complete. A sum of exponentials shares
/// the pass of the maximum that they are shifted by, as in an online softmax.
void assign_passes(ProgramBuilder& builder, Pieces& pieces);

}  // namespace ricci::slabs
