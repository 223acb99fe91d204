#pragma once

#include <nanobind/nanobind.h>

#include <array>

#include "ricci/view.hpp"

namespace ricci::python {

/// As in DLPack 1.3.
struct DLTensor {
  enum Place : std::int32_t { cpu = 1, cuda = 2, pinned = 3, managed = 13 };
  enum Code : std::uint8_t { signed_integer = 0, unsigned_integer = 1, real = 2, bfloat = 4, complex = 5, boolean = 6 };

  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t rank;
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

/// DLPack's table of functions for exchanging a tensor without a capsule.
struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  void* previous;
  std::array<void*, 3> unused;
  int (*describe)(void* object, DLTensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

/// False if ricci does not have its element type or its device, or it has too many axes.
[[nodiscard]] bool read_view(const DLTensor& tensor, View& view);

/// The address, type, shape, strides, GPU and writability of the tensor in a capsule, or None. The capsule keeps the
/// tensor, and so must outlive any use of the address.
[[nodiscard]] nanobind::object read_capsule(nanobind::handle capsule);

}  // namespace ricci::python
