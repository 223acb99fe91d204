#pragma once

#include "lower/assignment.hpp"

namespace ricci {

/// How a contraction has its operands planned, in launches that come before its own.
struct Ahead {
  /// Gives launches of their own to the statement's reductions that need them, but for these.
  std::function<void(const std::vector<ExprId>& kept)> hoist;
  /// Plans a part of the statement's value into dense scratch memory, with an axis for each index.
  std::function<Stored(ExprId part, DType type, const std::vector<IndexId>& indices, bool speculative)> store;
};

// Each returns whether it has planned the whole assignment. If not, it may have hoisted some reductions.

/// Matrix products that are worth a library call.
bool plan_products(PlanBuilder& builder, const Assignment& assignment, const Ahead& ahead);
/// A reduction whose outputs share what it reads.
bool plan_tiles(PlanBuilder& builder, const Assignment& assignment, ExprId reduction, const Ahead& ahead);

}  // namespace ricci
