#pragma once

#include <nanobind/nanobind.h>

#include "ir/program.hpp"

namespace ricci::python {

/// What Python needs to know of a checked program, as the fields of `ricci._call.signature.Signature`.
[[nodiscard]] nanobind::tuple signature_of(const Program& program);

}  // namespace ricci::python
