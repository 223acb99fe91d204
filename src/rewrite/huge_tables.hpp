#pragma once

#include "plan/plan.hpp"

namespace ricci {

/// The program in slabs, if its own plan would store a huge table, and that one's stores far
/// less. Notes what it has consulted in the request's sizes.
[[nodiscard]] std::optional<Forms> cut_huge_tables(const Request& request);

}  // namespace ricci
