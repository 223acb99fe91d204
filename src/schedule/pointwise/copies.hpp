#pragma once

#include "plan/builder.hpp"

namespace ricci {

/// Copies between buffers of one shape, converting the elements. With `keeps_nans`, one NaN replaces no other.
void copy_buffer(PlanBuilder& builder, BufferId from, BufferId to, std::string_view purpose, bool keeps_nans = false);
/// A copy of the buffer in scratch memory.
BufferId snapshot(PlanBuilder& builder, BufferId buffer, DType type, std::string_view purpose);

}  // namespace ricci
