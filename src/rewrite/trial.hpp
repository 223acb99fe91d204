#pragma once

#include "derive/sized_program.hpp"
#include "plan/plan.hpp"

namespace ricci {

/// Another program for a request's call, and its plan.
struct Trial {
  Forms forms;
  Plan plan;
};

/// Verifies it first, as the work of `rule`.
[[nodiscard]] Trial try_program(const Request& request, Program program, std::string_view rule);

/// `program` must have the request's statements, at their places.
[[nodiscard]] inline SizedProgram with_sizes_of(const Request& request, const Program& program,
                                                std::set<std::size_t>& consulted) {
  return {program, request.arguments, request.tuning, request.options.regroup, consulted, request.binding};
}

}  // namespace ricci
