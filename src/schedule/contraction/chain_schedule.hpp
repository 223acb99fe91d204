#pragma once

#include "graph/chain.hpp"
#include "lower/nest.hpp"

namespace ricci {

/// What the chain's functions take for granted.
struct Shortcuts {
  bool skips;
  bool trusts_scores;
  bool shares_exponentials;
};

/// For a nest that is arranged, and whose functions are complete. It chooses how each product is taken, and the sizes.
void schedule_chain(PlanBuilder& builder, Nest& nest, const Chain& chain, Shortcuts shortcuts);

}  // namespace ricci
