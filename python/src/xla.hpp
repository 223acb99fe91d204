#pragma once

#include <nanobind/nanobind.h>

namespace ricci::python {

/// What `ricci._interop.jax.foreign_call` needs: the functions that XLA calls, and the table of what they run.
void define_xla(nanobind::module_& module);

}  // namespace ricci::python
