#pragma once

#include "raise/segments.hpp"

namespace ricci {

/// What stands around a loop.
struct Surroundings {
  std::vector<Loop> outer{};
  Arrays live{};                       ///< after it
  std::size_t first_made = 0;          ///< the arrays from this one on were made for its inner loops
  bool wants_statements = false;       ///< rather than steps in threads, at any cost
  std::optional<Segments> segments{};  ///< that have been found to lie apart
};

/// Loop distribution, after Allen and Kennedy (1987). Each part of the body that is on no cycle of dependences with
/// the rest gets the loop for itself, and is then a statement if it can be. A local that parts share gets an element
/// for each step. The loop has no condition, and its body is as `propagate` leaves it.
[[nodiscard]] Items distribute(TreeBuilder& builder, Control loop, const Surroundings& around);

}  // namespace ricci
