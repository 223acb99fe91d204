#pragma once

#include <string>

#include "plan/routine.hpp"

namespace ricci {

/// The type's name in generated code.
[[nodiscard]] std::string_view spelled(DType type);

/// The address of an access's element at the point `at`.
[[nodiscard]] std::string address_of(const AffineAccess& access);
[[nodiscard]] std::string spelled(const Stride& stride);

/// A member function of the generated body.
[[nodiscard]] std::string print_function(const Routine& routine, const Function& function);

}  // namespace ricci
