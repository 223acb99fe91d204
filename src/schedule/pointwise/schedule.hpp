#pragma once

#include "lower/nest.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Each arranges a nest whose functions are complete, and adds its launches.
void schedule_map(PlanBuilder& builder, Nest& nest, std::string_view purpose);
void schedule_loop(PlanBuilder& builder, Nest& nest, std::string_view purpose);
void schedule_reduce(PlanBuilder& builder, Nest& nest, std::string_view purpose);
/// Chooses how many totals a CPU deals each of `rows` reductions out to, and in how many vectors.
void deal_to_lanes(const Tuning& tuning, Nest& nest, int rows = 1);
/// How many outputs make a CPU task, when each has `items` iterations. Outputs that run side by side get a full strip.
[[nodiscard]] std::int64_t grain_of(const Tuning& tuning, const Nest& nest, std::int64_t items);

}  // namespace ricci
