#pragma once

#include <nanobind/nanobind.h>

namespace ricci::python {

/// Adds the class `Split`, which shows a program's steps on chunked arrays as the tuples of
/// `ricci._interop.dask.steps`.
void define_steps(nanobind::module_& module);

}  // namespace ricci::python
