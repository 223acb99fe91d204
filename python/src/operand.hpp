#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <variant>

#include "ricci/kernel.hpp"

namespace ricci::python {

namespace nb = nanobind;

/// How far a library's GPU arrays can be relied on. As in ricci._arrays.
enum class Sharing : std::uint8_t {
  capturable,  ///< as the next, and the pool keeps what a captured graph has used for that graph
  pooled,      ///< valid, in the primary context, and from a pool that is ordered on its stream
  ordered,     ///< the library's later work, and its frees, follow the work on its stream
  lent,        ///< only for the length of the call
};

/// What a Python value has beside its `Argument`.
struct Operand {
  nb::object array{};  ///< none for a number
  DType type{};
  Device device{};
  nb::object library{};            ///< its adapter in ricci._arrays
  std::optional<Stream> stream{};  ///< none for a tensor that was read directly
  Sharing sharing = Sharing::capturable;
  nb::object holder{};  ///< keeps the memory alive, if the array does not
  bool is_weak = false;
  nb::object override_function{};  ///< if there is no memory to read: see `ricci._arrays.library.Override`
};

/// NumPy arrays, Python numbers and, if `directly`, PyTorch tensors are read here; all else, and any of those that is
/// unusual, goes through `ricci._arrays.describe`, which also makes the errors. It fills `value` in place, as a
/// view is large enough for its copies to show in a warm call.
[[nodiscard]] Operand read_operand(nb::handle name, nb::handle object, bool directly,
                                   std::variant<View, Scalar>& value);
[[nodiscard]] std::optional<Scalar> read_number(nb::handle name, PyObject* object);

[[nodiscard]] bool is_plain_tensor(nb::handle object);
/// Whether PyTorch is recording what is done with tensors, in a way that they do not show. Needs a plain tensor.
[[nodiscard]] bool is_torch_watching();
[[nodiscard]] bool is_tensor(const Operand& operand);
/// Whether PyTorch has been told to use deterministic algorithms. Needs a tensor.
[[nodiscard]] bool is_torch_deterministic();

/// The value of an array that has no axes and is on the CPU.
[[nodiscard]] std::optional<Scalar> number_in(const Argument& argument);

/// A dense array of the library and on the device of `like`, or else of NumPy, and its memory.
[[nodiscard]] std::pair<nb::object, void*> allocate(const Operand* like, DType type,
                                                    std::span<const std::int64_t> shape);

/// The stream that has the pending work of an array on a GPU.
[[nodiscard]] Stream stream_of(const Operand& operand);

/// Takes the module ricci._arrays and NumPy's array type, before any call.
void set_adapters(nb::handle module, nb::handle ndarray);

}  // namespace ricci::python
