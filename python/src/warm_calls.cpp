#include "warm_calls.hpp"

#include <string>

namespace ricci::python {
namespace {

namespace nb = nanobind;

/// A byte for each argument: its number of axes, or that it is None. None if an argument does not simply say.
nb::object key_of(const nb::tuple& arguments) {
  static PyObject* const ndim = PyUnicode_InternFromString("ndim");
  std::string key;
  for (const nb::handle value : arguments) {
    if (value.is_none() || PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr()) ||
        PyBool_Check(value.ptr())) {
      key.push_back(value.is_none() ? -1 : 0);
      continue;
    }
    std::uint8_t rank = 0;
    if (!nb::try_cast(nb::getattr(value, ndim, nb::none()), rank) || rank > 64) return nb::none();
    key.push_back(static_cast<char>(rank));
  }
  return nb::bytes(key.data(), key.size());
}

nb::handle function_type;

}  // namespace

bool takes_warm_calls(PyObject* kernel) { return nb::handle(kernel).type().is(function_type); }

/// `self._warm` has, by key, a `WarmCall` of ricci._frontends.jit.kernel.
PyObject* call_function(PyObject* self, PyObject* positional, PyObject* keywords) {
  static PyObject* const warm = PyUnicode_InternFromString("_warm");
  try {
    const auto arguments = nb::borrow<nb::tuple>(positional);
    const bool has_keywords = keywords != nullptr && PyDict_Size(keywords) != 0;
    const auto known = nb::borrow<nb::tuple>(
        has_keywords ? nullptr : PyDict_GetItem(nb::getattr(self, warm).ptr(), key_of(arguments).ptr()));
    if (!known.is_valid()) return PyObject_Call(nb::getattr(self, "__call__").ptr(), positional, keywords);
    const nb::handle kernel = known[0];
    const auto names = nb::borrow<nb::tuple>(known[1]);
    const auto named = nb::steal<nb::dict>(PyDict_Copy(nb::handle(known[2]).ptr()));
    const nb::handle finish = known[3];
    if (!named.is_valid()) return nullptr;
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      if (const nb::handle name = names[k]; !name.is_none()) named[name] = arguments[k];
    }
    nb::object results = nb::steal(PyObject_Call(kernel.ptr(), nb::tuple().ptr(), named.ptr()));
    return (!results.is_valid() || finish.is_none() ? std::move(results) : finish(results)).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

void define_warm_calls(nb::module_& module) {
  module.def("warm_key", key_of);
  module.def("take_warm_calls", [](const nb::type_object& subclass) { function_type = subclass.inc_ref(); });
}

}  // namespace ricci::python
