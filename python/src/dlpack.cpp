#include "dlpack.hpp"

#include <nanobind/stl/string_view.h>

#include <bit>
#include <optional>

#include "ir/dtype.hpp"

namespace ricci::python {
namespace {

struct VersionedTensor {
  enum Flag : std::uint64_t { read_only = 1, copied = 2 };

  std::uint32_t major;
  std::uint32_t minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  DLTensor tensor;
};

std::optional<DType> type_of(const DLTensor& tensor) {
  if (tensor.lanes != 1 || tensor.bits % 8 != 0) return std::nullopt;
  const int bytes = tensor.bits / 8;
  switch (tensor.code) {
    case DLTensor::signed_integer: return find_dtype(Kind::integer, false, bytes);
    case DLTensor::unsigned_integer: return find_dtype(Kind::integer, true, bytes);
    case DLTensor::real: return find_dtype(Kind::real, false, bytes);
    case DLTensor::bfloat: return bytes == 2 ? std::optional(DType::bfloat16) : std::nullopt;
    case DLTensor::complex: return find_dtype(Kind::complex, false, bytes);
    case DLTensor::boolean: return find_dtype(Kind::boolean, false, bytes);
    default: return std::nullopt;
  }
}

}  // namespace

bool read_view(const DLTensor& tensor, View& view) {
  const auto type = type_of(tensor);
  const bool on_gpu = tensor.device_type == DLTensor::cuda || tensor.device_type == DLTensor::managed;
  const bool on_cpu = tensor.device_type == DLTensor::cpu || tensor.device_type == DLTensor::pinned;
  if (!type || tensor.rank < 0 || tensor.rank > max_rank || !(on_gpu || on_cpu)) return false;
  view.data = tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
  view.type = *type;
  view.rank = tensor.rank;
  view.device = on_gpu ? cuda(tensor.device_id) : cpu();
  view.writable = true;
  const auto bytes = static_cast<std::uint64_t>(tensor.bits / 8);
  std::uint64_t dense = 1;
  for (int axis = view.rank; axis-- > 0; dense *= view.extents[axis]) {
    view.extents[axis] = tensor.shape[axis];
    // CuPy 14 divides a negative stride by the item size without its sign, which a wrapping product undoes.
    const std::uint64_t stride = tensor.strides == nullptr ? dense : tensor.strides[axis];
    view.strides[axis] = static_cast<std::int64_t>(stride * bytes) >> std::countr_zero(bytes);
  }
  return true;
}

nanobind::object read_capsule(nanobind::handle capsule) {
  const auto content = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) != 0 ? PyCapsule_GetPointer(capsule.ptr(), name) : nullptr;
  };
  const auto* const versioned = static_cast<const VersionedTensor*>(content("dltensor_versioned"));
  const auto* const tensor = versioned != nullptr && versioned->major == 1
                                 ? &versioned->tensor
                                 : static_cast<const DLTensor*>(content("dltensor"));
  View view;
  if (tensor == nullptr || !read_view(*tensor, view)) return nanobind::none();
  nanobind::list shape;
  nanobind::list strides;
  for (int axis = 0; axis < view.rank; ++axis) {
    shape.append(view.extents[axis]);
    strides.append(view.strides[axis]);
  }
  // The older capsule cannot say that its memory may be written.
  const bool writable =
      versioned != nullptr && (versioned->flags & (VersionedTensor::read_only | VersionedTensor::copied)) == 0;
  return nanobind::make_tuple(reinterpret_cast<std::uintptr_t>(view.data), name_of(view.type), nanobind::tuple(shape),
                              strides, view.device == cpu() ? nanobind::none() : nanobind::cast(view.device.ordinal),
                              writable);
}

}  // namespace ricci::python
