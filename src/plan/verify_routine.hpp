#pragma once

#include "plan/routine.hpp"

namespace ricci {

/// Throws an `InternalError` unless each register is defined before it is used, in a scope that is still open, the
/// operands of arithmetic agree in type, and each parameter, access and dimension that is named exists.
void verify(const Routine& routine);

}  // namespace ricci
