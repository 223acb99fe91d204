#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ir/program.hpp"

namespace ricci {

/// A step as `scale * state + shift` where `live`, and as `shift` alone elsewhere.
struct AffineStep {
  ExprId scale;  ///< in the widest type of the state's kind
  ExprId shift;  ///< in the step's own type
  ExprId live;   ///< false where a branch drops the state
  /// The state is used once, with a scale of 1: where live, the step only adds to it.
  bool only_adds = false;
};

/// The affine form of `step`, however it is spelled, or else the term that prevents one.
/// `states` are loads of one element of an array of `state_type`.
[[nodiscard]] std::variant<AffineStep, ExprId> find_affine_step(Program& program, ExprId step,
                                                                const std::vector<ExprId>& states, DType state_type);

}  // namespace ricci
