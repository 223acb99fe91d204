#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <type_traits>
#include <vector>

struct CUstream_st;

namespace ricci {

enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

/// The element type that the C++ type `T` stands for.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_integral_v<U> && std::is_signed_v<U>) {
    return sizeof(U) == 1 ? DType::int8 : sizeof(U) == 2 ? DType::int16 : sizeof(U) == 4 ? DType::int32 : DType::int64;
  } else if constexpr (std::is_integral_v<U>) {
    return sizeof(U) == 1   ? DType::uint8
           : sizeof(U) == 2 ? DType::uint16
           : sizeof(U) == 4 ? DType::uint32
                            : DType::uint64;
  } else if constexpr (std::is_same_v<U, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<U, std::complex<float>>) {
    return DType::complex64;
  } else {
    static_assert(std::is_same_v<U, std::complex<double>>, "not an element type; for a half type, set View::type");
    return DType::complex128;
  }
}

enum class DeviceKind : std::uint8_t { cpu, cuda };

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int ordinal = 0;
  bool operator==(const Device&) const = default;
};

constexpr Device cpu() { return {}; }
constexpr Device cuda(int ordinal = 0) { return {DeviceKind::cuda, ordinal}; }

/// How many CUDA devices there are: 0 without a driver. Initialises the driver.
int cuda_device_count();

/// A `cudaStream_t` or `CUstream`. Null is the default stream.
using Stream = CUstream_st*;

inline constexpr int max_rank = 16;

/// An array that someone else owns. Strides count elements, and may be zero or negative.
struct View {
  void* data = nullptr;
  DType type = DType::float32;
  int rank = 0;
  std::array<std::int64_t, max_rank> extents{};
  std::array<std::int64_t, max_rank> strides{};
  Device device;
  bool writable = true;
};

/// An extent or a stride, from any integer type without a narrowing error in braces.
struct Count {
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  constexpr Count(T count) : value(static_cast<std::int64_t>(count)) {}
  std::int64_t value;
};

/// A view of untyped memory. With no strides it is dense and row-major.
View view(void* data, DType type, const std::vector<Count>& extents, const std::vector<Count>& strides, Device device);

/// A strided view. A pointer to const gives a view that cannot be a target.
template <class T>
View view(T* data, const std::vector<Count>& extents, const std::vector<Count>& strides, Device device = cpu()) {
  View result = view(const_cast<std::remove_cv_t<T>*>(data), dtype_of<T>(), extents, strides, device);
  result.writable = !std::is_const_v<T>;
  return result;
}

/// A dense, row-major view.
template <class T>
View view(T* data, const std::vector<Count>& extents, Device device = cpu()) {
  return view(data, extents, {}, device);
}

}  // namespace ricci
