#pragma once

#include "plan/builder.hpp"

namespace ricci {

// Where the program's arrays are.

/// Gives each array a buffer. One that only the program sees is laid out as its inputs are. An input that shares memory
/// with a target is copied, unless each element is read just before it is written.
void place_arrays(PlanBuilder& builder);

/// Copies the results that were not computed in their `out`.
void deliver_results(PlanBuilder& builder);

/// Points an array at a copy in scratch memory. Returns where it was.
BufferId divert(PlanBuilder& builder, ArrayId array, DType type, std::string_view purpose);

/// Copies it back there.
void restore(PlanBuilder& builder, ArrayId array, BufferId home);

}  // namespace ricci
