#pragma once

#include "graph/chain.hpp"
#include "lower/nest.hpp"

namespace ricci {

/// For a nest that is arranged, and whose functions are complete. It chooses how each product is taken, and the sizes.
void schedule_chain(PlanBuilder& builder, Nest& nest, const Chain& chain, bool skips);

}  // namespace ricci
