#pragma once

#include <string>

#include "plan/routine.hpp"

namespace ricci {

/// The routine as one self-contained translation unit: its skeleton, its scalar functions and an entry point.
[[nodiscard]] std::string emit(const Routine& routine, std::string_view entry, DeviceKind device);

/// Marks the message of a failed assertion that the user's C++ is to blame for.
inline constexpr std::string_view wrong_return_type = "returns another type than the call has";
/// The part of that which is generated.
[[nodiscard]] std::string emit_without_headers(const Routine& routine, std::string_view entry, DeviceKind device);

}  // namespace ricci
