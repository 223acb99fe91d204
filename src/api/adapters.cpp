#include "ricci/adapters.hpp"

#include "ir/dtype.hpp"
#include "ir/memory.hpp"
#include "ir/sizes.hpp"
#include "runtime/cuda/driver.hpp"

namespace ricci::detail {
namespace {

DType element_type(const TensorFields& tensor) {
  const auto code_of = [](DType type) {
    if (type == DType::bfloat16) return 4;
    if (is_integer(type)) return is_unsigned(type) ? 1 : 0;
    return kind_of(type) == Kind::real ? 2 : kind_of(type) == Kind::complex ? 5 : 6;
  };
  for (int k = 0; k < dtype_count && tensor.lanes == 1; ++k) {
    const auto type = static_cast<DType>(k);
    if (code_of(type) == tensor.code && 8 * bytes_of(type) == tensor.bits) return type;
  }
  throw Error(ErrorKind::type,
              concat("ricci has no element type for DLPack's code ", tensor.code, " with ", tensor.bits, " bits and ",
                     counted(tensor.lanes, "lane", "lanes"), tensor.lanes > 1 ? "\n  make the lanes an axis" : ""));
}

Device tensor_device(const TensorFields& tensor) {
  enum DeviceType : int { host = 1, gpu = 2, pinned = 3, managed = 13 };
  if (tensor.device_type == host || tensor.device_type == pinned) return cpu();
  if (tensor.device_type == gpu || tensor.device_type == managed) return cuda(tensor.device_id);
  throw Error(ErrorKind::type,
              concat("DLPack's device type ", tensor.device_type, " is neither the CPU nor a CUDA device"));
}

}  // namespace

View view_of_tensor(const TensorFields& tensor) {
  if (tensor.rank < 0 || tensor.rank > max_rank)
    throw Error(ErrorKind::value, concat("a tensor has ", tensor.rank, " axes, but ricci takes 0 to ", max_rank));
  if (tensor.rank > 0 && tensor.shape == nullptr) throw Error(ErrorKind::value, "a tensor has axes, but no shape");
  const auto counts = [&](const std::int64_t* first) {
    return first != nullptr ? std::vector<Count>(first, first + tensor.rank) : std::vector<Count>();
  };
  void* const first = tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  return view(first, element_type(tensor), counts(tensor.shape), counts(tensor.strides), tensor_device(tensor));
}

void require_dlpack_version(std::uint32_t major) {
  if (major != 1) throw Error(ErrorKind::type, concat("a tensor is of DLPack ", major, ", but ricci reads DLPack 1"));
}

Device device_holding(const void* pointer, bool empty) {
  if (cuda_device_count() == 0) return cpu();
  int ordinal = 0;
  if (empty) {
    // It has no memory to ask about, and would allocate on the current device, which is 0 until one is chosen.
    return cuda(cuda_driver::driver().cuCtxGetDevice(&ordinal) == 0 ? ordinal : 0);
  }
  constexpr std::array memory_type_and_ordinal = {2, 9};
  unsigned type = 0;
  std::array<void*, 2> answers = {&type, &ordinal};
  cuda_driver::check(
      cuda_driver::driver().cuPointerGetAttributes(2, memory_type_and_ordinal.data(), answers.data(), pointer),
      "describe a pointer");
  return type == 0 ? cpu() : cuda(ordinal);
}

View reshaped(const View& flat, const std::vector<Count>& extents) {
  View result = view(flat.data, flat.type, extents, {}, flat.device);
  result.writable = flat.writable;
  const auto shape = shape_of(result);
  if (any_of(shape, [](std::int64_t extent) { return extent < 0; }) || saturating_product(shape) != flat.extents[0]) {
    throw Error(ErrorKind::value, concat("a container of ", counted(flat.extents[0], "element", "elements"),
                                         " cannot have the shape (", join(shape, ", "), ")"));
  }
  return result;
}

View as_columns(const View& memory, bool bounded, Count rows, Count columns, Count leading) {
  const std::string matrix =
      concat("a ", rows.value, " by ", columns.value, " matrix with a leading dimension of ", leading.value);
  if (rows.value < 0 || columns.value < 0) throw Error(ErrorKind::value, matrix + " has a negative extent");
  if (leading.value < rows.value) {
    throw Error(ErrorKind::value, matrix + " has columns that overlap\n  the leading dimension is at least the rows");
  }
  const std::int64_t held = memory.extents[0];
  if (bounded && rows.value > 0 && columns.value > 0 &&
      (held < rows.value || (held - rows.value) / leading.value < columns.value - 1)) {
    throw Error(ErrorKind::value, concat(matrix, " does not fit in ", counted(held, "element", "elements")));
  }
  View result = view(memory.data, memory.type, {rows, columns}, {1, leading}, memory.device);
  result.writable = memory.writable;
  return result;
}

}  // namespace ricci::detail
