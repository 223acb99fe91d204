#pragma once

#include "plan/plan.hpp"

namespace ricci {

/// The gradient in chunks of its steps, if its own plan would store a long history, and that one's stores far less.
/// Notes what it has consulted in the request's sizes.
[[nodiscard]] std::optional<Forms> checkpoint_histories(const Request& request);

}  // namespace ricci
