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

/// The stream that the operand's library is using on its device.
[[nodiscard]] Stream current_stream(const Operand& operand);

/// The module ricci._arrays.
[[nodiscard]] nb::handle adapters();

}  // namespace ricci::python
