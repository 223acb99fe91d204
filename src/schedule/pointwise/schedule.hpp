#pragma once

#include "lower/nest.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Each arranges a nest whose functions are complete, and adds its launches.
void schedule_map(PlanBuilder& builder, Nest& nest, std::string_view purpose);
void schedule_loop(PlanBuilder& builder, Nest& nest, std::string_view purpose);
void schedule_reduce(PlanBuilder& builder, Nest& nest, std::string_view purpose);
/// Chooses how many totals a CPU deals a reduction's items out to, and in how many vectors.
void deal_to_lanes(Nest& nest);
/// For a nest that is already arranged: a thread, or a lane, for each outer point.
[[nodiscard]] Launch launch_in_order(PlanBuilder& builder, Nest& nest, Skeleton skeleton);

}  // namespace ricci
