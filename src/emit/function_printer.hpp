#pragma once

#include <string>

#include "plan/routine.hpp"

namespace ricci {

/// The type's name in generated code.
[[nodiscard]] std::string_view spelled(DType type);

/// The address of an access's element at the point `at`.
[[nodiscard]] std::string address_of(const AffineAccess& access);
[[nodiscard]] std::string spelled(const Stride& stride);

/// The members that lead to one part of a tuple: see kernels/common/sinks.hpp.
[[nodiscard]] std::string part_of_tuple(std::size_t part, std::size_t count);

/// A member function of the generated body.
[[nodiscard]] std::string print_function(const Routine& routine, const Function& function);

}  // namespace ricci
