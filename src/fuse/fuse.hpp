#pragma once

#include "graph/group.hpp"

namespace ricci {

/// Groups operations into kernels, wherever `estimate` says that this costs less. Each operation in turn, last first,
/// is computed where it is read, or else joins a later group that reads it or shares an input with it. What nothing
/// reads is dropped.
///
/// Operations that can fail stay in their order, and none passes a write that a call which fails must show.
[[nodiscard]] Graph fuse(PlanBuilder& builder, Graph operations, const Scope& scope);

}  // namespace ricci
