#pragma once

#include <nanobind/nanobind.h>

#include <variant>

#include "ricci/kernel.hpp"

namespace ricci::python {

namespace nb = nanobind;

/// A Python value as an argument, with no copy.
struct Operand {
  std::variant<View, Scalar> value;
  nb::object array;    ///< keeps the memory alive
  nb::object library;  ///< its adapter in ricci._arrays
};

/// NumPy arrays, PyTorch tensors and Python numbers are read directly; all else, and any of those that is unusual, goes
/// through `ricci._arrays.describe`, which also makes the errors.
[[nodiscard]] Operand read_operand(nb::handle name, nb::handle object);

/// A dense array of the library and on the device of `like`, or else of NumPy, and its memory.
[[nodiscard]] std::pair<nb::object, void*> allocate(const Operand* like, DType type,
                                                    std::span<const std::int64_t> shape);

/// The stream that the operand's library is using on its device.
[[nodiscard]] Stream current_stream(const Operand& operand);

/// Takes the module ricci._arrays and NumPy's array type, before any call.
void set_adapters(nb::handle module, nb::handle ndarray);

}  // namespace ricci::python
