#pragma once

#include "graph/group.hpp"

namespace ricci {

/// What stands around a run of operations.
struct Scope {
  std::set<ArrayId> live;    ///< the arrays that may be read after it
  std::set<ArrayId> filled;  ///< those that hold something before it
  bool may_swap = false;     ///< a nest may write an array to a second buffer, which is then the array's
  bool keeps_apart = false;  ///< no statements join, and those that can fail stay as they are
};

/// For all of a program's statements.
[[nodiscard]] Scope whole_call(const PlanBuilder& builder);

/// Groups operations into kernels, wherever `estimate` says that this costs less. Each operation in turn, last first,
/// is computed where it is read, or else joins a later group that reads it or shares an input with it. What nothing
/// reads is dropped.
///
/// Operations that can fail stay in their order, and none passes a write that a call which fails must show.
[[nodiscard]] Graph fuse(PlanBuilder& builder, Graph operations, const Scope& scope);

}  // namespace ricci
