// Views of containers, column-major matrices and DLPack tensors.

#include <array>
#include <span>

#include "harness.hpp"

namespace {

/// Has what ricci uses of a Thrust vector, whose pointer is a class.
struct FancyVector {
  float* first;
  std::size_t count;
  [[nodiscard]] const FancyVector& data() const { return *this; }
  [[nodiscard]] float* get() const { return first; }
  [[nodiscard]] std::size_t size() const { return count; }
};

/// These have the members of DLPack's structs.
struct Tensor {
  void* data;
  struct {
    int device_type, device_id;
  } device;
  int ndim;
  struct {
    std::uint8_t code, bits;
    std::uint16_t lanes;
  } dtype;
  std::int64_t* shape;
  std::int64_t* strides;
  std::uint64_t byte_offset;
};
struct Managed {
  Tensor dl_tensor;
};
struct Versioned {
  struct {
    std::uint32_t major, minor;
  } version;
  std::uint64_t flags;
  Tensor dl_tensor;
};

Floats rows_of(const ricci::View& matrix) { return floats(Kernel("Y[i,j] = X[i,j]")({{"X", matrix}})); }

HOST_TEST(standard_containers) {
  Floats values = {1, 2, 3, 4};
  const std::array<float, 2> factors = {10, 100};
  Kernel("y[i] *= x[i]")({{"y", ricci::view(std::span(values).last(2))}, {"x", ricci::view(factors)}});
  EXPECT(rows_of(ricci::view(values, {2, 2})) == Floats{1, 2, 30, 400});
  EXPECT(ricci::view(values).writable && !ricci::view(factors, {2, 1}).writable);
  EXPECT(!ricci::view(std::span<const float>(values)).writable);
  EXPECT(ricci::view(std::span(values), ricci::cuda(1)).device == ricci::cuda(1));
  EXPECT(throws(ErrorKind::value, "4 elements cannot have the shape (2, 3)", [&] { ricci::view(values, {2, 3}); }));
  EXPECT(throws(ErrorKind::value, "shape (-2, -2)", [&] { ricci::view(values, {-2, -2}); }));
  values.clear();
  EXPECT(rows_of(ricci::view(values, {0, 3})).empty());
}

TEST(a_fancy_pointer_finds_its_device) {
  const Array memory = on(device, Floats{1, 2, 3, 4});
  const FancyVector vector{memory.data<float>(), 4};
  EXPECT(ricci::view(vector).device == device);
  EXPECT(rows_of(ricci::column_major(vector, 2, 2, 2)) == Floats{1, 3, 2, 4});
  const FancyVector empty{nullptr, 0};
  EXPECT(ricci::view(empty).device == ricci::cuda());
}

TEST(column_major_matrices) {
  const Floats padded = {1, 2, -1, 3, 4, -1, 5, 6};
  const Array memory = on(device, padded);
  EXPECT(rows_of(ricci::column_major(memory.data<float>(), 2, 3, 3, device)) == Floats{1, 3, 5, 2, 4, 6});
  EXPECT(!ricci::column_major(padded, 2, 3, 3).writable && ricci::column_major(padded, 0, 9, 0).extents[1] == 9);
  EXPECT(throws(ErrorKind::value, "does not fit in 8", [&] { ricci::column_major(padded, 3, 3, 3); }));
  EXPECT(throws(ErrorKind::value, "overlap", [&] { ricci::column_major(padded.data(), 3, 2, 2); }));
  EXPECT(throws(ErrorKind::value, "negative", [&] { ricci::column_major(padded, -1, 2, 2); }));
}

TEST(dlpack_tensors) {
  const Array memory = on(device, Floats{0, 1, 2, 3, 4});
  std::array<std::int64_t, 2> shape = {2, 2};
  std::array<std::int64_t, 2> strides = {1, 2};
  const Tensor dense{
      memory.data<float>(), {device == ricci::cpu() ? 1 : 2, 0}, 2, {2, 32, 1}, shape.data(), nullptr, 4};
  const auto changed = [&](const std::function<void(Tensor&)>& change) {
    Managed managed{dense};
    change(managed.dl_tensor);
    return ricci::view(managed);
  };
  EXPECT(rows_of(ricci::view(dense)) == Floats{1, 2, 3, 4});
  EXPECT(rows_of(changed([&](Tensor& it) { it.strides = strides.data(); })) == Floats{1, 3, 2, 4});
  EXPECT(changed([](Tensor& it) { it.device = {3, 0}; }).device == ricci::cpu());
  EXPECT(changed([](Tensor& it) { it.device = {13, 1}; }).device == ricci::cuda(1));
  EXPECT(changed([](Tensor& it) { it.dtype = {4, 16, 1}; }).type == ricci::DType::bfloat16);
  EXPECT(changed([](Tensor& it) { it.dtype = {6, 8, 1}; }).type == ricci::DType::boolean);
  EXPECT(changed([](Tensor& it) { it.dtype = {1, 16, 1}; }).type == ricci::DType::uint16);
  EXPECT(changed([](Tensor& it) { it.dtype = {5, 64, 1}; }).type == ricci::DType::complex64);
  EXPECT(throws(ErrorKind::type, "4 lanes", [&] { changed([](Tensor& it) { it.dtype.lanes = 4; }); }));
  EXPECT(throws(ErrorKind::type, "8 bits", [&] { changed([](Tensor& it) { it.dtype.bits = 8; }); }));
  EXPECT(throws(ErrorKind::type, "device type 10", [&] { changed([](Tensor& it) { it.device = {10, 0}; }); }));
  EXPECT(throws(ErrorKind::value, "-1 axes", [&] { changed([](Tensor& it) { it.ndim = -1; }); }));
  EXPECT(throws(ErrorKind::value, "no shape", [&] { changed([](Tensor& it) { it.shape = nullptr; }); }));
  EXPECT(throws(ErrorKind::value, "no memory", [&] { rows_of(changed([](Tensor& it) { it.data = nullptr; })); }));

  EXPECT(ricci::view(Versioned{{1, 3}, 0, dense}).writable);
  EXPECT(!ricci::view(Versioned{{1, 3}, 1, dense}).writable && !ricci::view(Versioned{{1, 3}, 2, dense}).writable);
  EXPECT(throws(ErrorKind::type, "DLPack 2", [&] { ricci::view(Versioned{{2, 0}, 0, dense}); }));
}

}  // namespace
