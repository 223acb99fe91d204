#pragma once

// Views of containers, BLAS matrices and DLPack tensors. No header of Thrust or DLPack is needed or included.

#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "ricci/view.hpp"

namespace ricci {

/// No part of the interface.
namespace detail {

template <class T>
concept Container = requires(T& container) {
  container.size();
}
&&(requires(T& container) { container.data(); } || std::is_same_v<typename std::remove_cvref_t<T>::value_type, bool>);

template <class T>
concept Tensor = requires(const T& tensor) {
  tensor.byte_offset;
  tensor.dtype.lanes;
};

/// A `DLTensor`, in plain types.
struct TensorFields {
  void* data;
  std::uint64_t byte_offset;
  int device_type, device_id;
  int code, bits, lanes;
  int rank;
  const std::int64_t* shape;
  const std::int64_t* strides;
};

View view_of_tensor(const TensorFields& tensor);
void require_dlpack_version(std::uint32_t major);
/// Asks the driver. Memory that it does not know is the host's.
Device device_holding(const void* pointer, bool empty);
View reshaped(const View& flat, const std::vector<Count>& extents);
/// With `bounded`, `memory` has one axis, and the matrix must lie within it.
View as_columns(const View& memory, bool bounded, Count rows, Count columns, Count leading);

}  // namespace detail

/// All of a `std::vector`, `std::array`, `std::span` or Thrust vector, as one axis. Plain pointers are taken to be the
/// host's; for Thrust's own, the driver names the device.
template <detail::Container Container>
View view(Container&& container) {
  static_assert(
      std::is_lvalue_reference_v<Container> || std::ranges::enable_borrowed_range<std::remove_cv_t<Container>>,
      "a view of a temporary container would dangle: give the container a name");
  if constexpr (!requires { container.data(); }) {
    static_assert(sizeof(container) == 0, "vector<bool> packs its bits: use an array of bool, or of uint8_t");
    return {};
  } else if constexpr (std::is_pointer_v<decltype(container.data())>) {
    return view(container.data(), {container.size()});
  } else {
    auto* const first = container.data().get();
    return view(first, {container.size()}, detail::device_holding(first, container.size() == 0));
  }
}

/// The same, for a container whose plain pointer is to a device's memory.
template <detail::Container Container>
View view(Container&& container, Device device) {
  View result = view(static_cast<Container&&>(container));
  result.device = device;
  return result;
}

/// A container as a dense row-major array. Throws unless the extents cover it exactly.
template <detail::Container Container>
View view(Container&& container, const std::vector<Count>& extents) {
  return detail::reshaped(view(static_cast<Container&&>(container)), extents);
}

/// A matrix as BLAS and cuBLAS take it: `A[i,j]` is `data[i + j * leading]`.
template <class T>
View column_major(T* data, Count rows, Count columns, Count leading, Device device = cpu()) {
  return detail::as_columns(view(data, {0}, device), false, rows, columns, leading);
}

/// The same in a container. Throws unless that holds the whole matrix.
template <detail::Container Container>
View column_major(Container&& container, Count rows, Count columns, Count leading) {
  return detail::as_columns(view(static_cast<Container&&>(container)), true, rows, columns, leading);
}

/// A `DLTensor`. Pinned memory counts as the host's, and managed memory as the GPU's.
template <detail::Tensor Tensor>
View view(const Tensor& tensor) {
  const detail::TensorFields fields{tensor.data,
                                    tensor.byte_offset,
                                    static_cast<int>(tensor.device.device_type),
                                    tensor.device.device_id,
                                    tensor.dtype.code,
                                    tensor.dtype.bits,
                                    tensor.dtype.lanes,
                                    tensor.ndim,
                                    tensor.shape,
                                    tensor.strides};
  return detail::view_of_tensor(fields);
}

/// A `DLManagedTensor` or `DLManagedTensorVersioned`, whose deleter is still the caller's to call. One that is flagged
/// as read-only, or as a copy, cannot be a target.
template <class Managed>
requires detail::Tensor<decltype(Managed::dl_tensor)> View view(const Managed& managed) {
  if constexpr (requires { managed.version; }) {
    constexpr std::uint64_t read_only_or_copied = 3;
    detail::require_dlpack_version(managed.version.major);
    View result = view(managed.dl_tensor);
    result.writable = (managed.flags & read_only_or_copied) == 0;
    return result;
  } else {
    return view(managed.dl_tensor);
  }
}

}  // namespace ricci
