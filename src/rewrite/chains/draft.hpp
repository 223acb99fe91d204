#pragma once

#include "graph/chain.hpp"
#include "rewrite/chains/row_fold.hpp"

namespace ricci::chains {

/// A chain that reductions may still join.
struct Draft {
  Chain chain;
  std::size_t position = 0;  ///< among the operations
  std::size_t origin = 0;
  Reads reads = Reads::safe;
  Graph layouts{};                                             ///< of its matrices, where they do not lie in lines
  std::map<std::pair<ExprId, DType>, std::size_t> matrices{};  ///< by their values and types
  std::map<std::int64_t, IndexId> depths{};                    ///< by their counts
};

/// With no reduction yet, and the same ranges as this one.
[[nodiscard]] Draft draft_for(PlanBuilder& builder, const RowFold& fold, std::size_t position, std::size_t origin);

/// Has the chain find the fold too, if it has room, if it has all that the fold reads, and if they share a score or it
/// has none. Returns what then stands for the reduction. `origin` is the statement that has it.
[[nodiscard]] std::optional<ExprId> join(PlanBuilder& builder, Definitions& definitions, Draft& draft,
                                         const RowFold& fold, std::size_t origin);

}  // namespace ricci::chains
