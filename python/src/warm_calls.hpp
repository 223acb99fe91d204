#pragma once

#include <nanobind/nanobind.h>

namespace ricci::python {

/// The way from a call of a `ricci.jit` function to its kernel, without Python, once a like call has been made.
void define_warm_calls(nanobind::module_& module);

[[nodiscard]] bool takes_warm_calls(PyObject* kernel);
/// As a type's slot.
PyObject* call_function(PyObject* self, PyObject* positional, PyObject* keywords);

}  // namespace ricci::python
