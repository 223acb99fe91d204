#pragma once

#include "gradient/flows.hpp"

// A flow says where each iteration sends its part. Turned round, it says what each element receives, which needs no
// collisions: a broadcast becomes a sum, and a shift the opposite shift. What cannot be turned round stays a scatter.

namespace ricci {

/// The flow's iterations that reach this element, with the indices that its subscripts determine replaced.
[[nodiscard]] Flow reaching(GradientBuilder& builder, Flow flow, const std::vector<ExprId>& element);

/// All that a flow sends to this element.
[[nodiscard]] ExprId received_by(GradientBuilder& builder, const Flow& flow, const std::vector<ExprId>& element);

/// Emits the statement that adds a flow to an array.
void add_flow(GradientBuilder& builder, ArrayId array, const Flow& flow);

/// The flow of each element of an array to the same element.
[[nodiscard]] Flow flow_of(GradientBuilder& builder, ArrayId array);

/// An array with the shape of `like` that holds the sum of the flows. It may be one that they read, unless `fresh`.
[[nodiscard]] ArrayId total_of(GradientBuilder& builder, ArrayId like, const std::vector<Flow>& flows, bool fresh);
/// Emits the statements that put that sum in an array which none of them reads.
void set_to_total(GradientBuilder& builder, ArrayId array, const std::vector<Flow>& flows);

}  // namespace ricci
