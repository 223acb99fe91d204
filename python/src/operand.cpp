#include "operand.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <optional>

#include "ir/dtype.hpp"
#include "ir/mistake.hpp"

namespace ricci::python {
namespace {

// DLPack 1.3's tensor, and its table of functions for exchanging one without a capsule.
struct DLTensor {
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

struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  void* previous;
  std::array<void*, 3> unused;
  int (*describe)(void* object, DLTensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

constexpr std::int32_t dl_cpu = 1;
constexpr std::int32_t dl_cuda = 2;

/// Lives as long as the process. Making it must run no Python: a thread that waits for a static to be made keeps the
/// interpreter's lock.
struct Known {
  nb::handle adapters;
  nb::handle numpy;
  nb::handle ndarray;
  nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
  nb::handle is_neg = PyUnicode_InternFromString("is_neg");
  nb::handle empty = PyUnicode_InternFromString("empty");
  nb::handle new_empty = PyUnicode_InternFromString("new_empty");
  nb::handle torch;
  nb::handle tensor;
  const ExchangeApi* exchange = nullptr;
};

Known& known() {
  static Known instance;
  return instance;
}

std::optional<DType> find_dtype(Kind kind, bool is_unsigned_integer, std::int64_t bytes) {
  const auto key = [](Kind of, bool is_unsigned_type, std::int64_t size) {
    return (2 * static_cast<std::size_t>(of) + (is_unsigned_type ? 1 : 0)) * 32 + size;
  };
  // Backwards, so that float16 takes the place of bfloat16.
  static const auto table = [&] {
    std::array<std::optional<DType>, 8 * 32> types;
    for (int k = dtype_count; k-- > 0;) {
      const auto type = static_cast<DType>(k);
      types[key(kind_of(type), is_unsigned(type), bytes_of(type))] = type;
    }
    return types;
  }();
  return bytes < 32 ? table[key(kind, is_unsigned_integer, bytes)] : std::nullopt;
}

std::optional<View> read_ndarray(nb::handle object) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::string_view format = buffer.format;
  const auto is_one_of = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  const Kind kind = format == "?"             ? Kind::boolean
                    : is_one_of("efd")        ? Kind::real
                    : format.starts_with('Z') ? Kind::complex
                                              : Kind::integer;
  const auto type = kind != Kind::integer || is_one_of("bhilqBHILQ")
                        ? find_dtype(kind, is_one_of("BHILQ"), buffer.itemsize)
                        : std::nullopt;
  bool usable = type && buffer.ndim <= max_rank;
  View view{buffer.buf, type.value_or(DType::uint8), buffer.ndim, {}, {}, cpu(), buffer.readonly == 0};
  for (int axis = 0; usable && axis < view.rank; ++axis) {
    view.extents[axis] = buffer.shape[axis];
    view.strides[axis] = buffer.strides[axis] / buffer.itemsize;
    usable = buffer.strides[axis] % buffer.itemsize == 0;
  }
  PyBuffer_Release(&buffer);
  return usable ? std::optional(view) : std::nullopt;
}

/// The exchange table skips PyTorch's own tests for gradients and lazy negation or conjugation.
std::optional<View> read_tensor(nb::handle object) {
  if (!object.attr(known().requires_grad).is(nb::handle(Py_False)) ||
      !object.attr(known().is_neg)().is(nb::handle(Py_False)))
    return std::nullopt;
  DLTensor tensor{};
  if (known().exchange->describe(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  enum Code : std::uint8_t { signed_integer = 0, unsigned_integer = 1, real = 2, bfloat = 4, boolean = 6 };
  std::optional<DType> type = tensor.code == bfloat ? std::optional(DType::bfloat16) : std::nullopt;
  if (tensor.code <= real || tensor.code == boolean) {
    type = find_dtype(tensor.code == boolean ? Kind::boolean
                      : tensor.code == real  ? Kind::real
                                             : Kind::integer,
                      tensor.code == unsigned_integer, tensor.bits / 8);
  }
  if (!type || tensor.lanes != 1 || tensor.rank > max_rank ||
      (tensor.device_type != dl_cpu && tensor.device_type != dl_cuda))
    return std::nullopt;
  View view{static_cast<char*>(tensor.data) + tensor.byte_offset,           *type, tensor.rank, {}, {},
            tensor.device_type == dl_cuda ? cuda(tensor.device_id) : cpu(), true};
  std::copy_n(tensor.shape, tensor.rank, view.extents.begin());
  std::copy_n(tensor.strides, tensor.rank, view.strides.begin());
  return view;
}

/// After the first plain tensor has come the slow way, the rest can come directly.
void learn_tensor_type(nb::handle type, nb::handle library) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
  const auto* const exchange =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (exchange->major != 1 || exchange->describe == nullptr) return;
  known().exchange = exchange;
  known().torch = library.inc_ref();
  known().tensor = type.inc_ref();
}

std::optional<Scalar> read_number(nb::handle name, PyObject* object) {
  if (PyBool_Check(object)) return object == Py_True;
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (PyComplex_Check(object))
    return std::complex<double>(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  if (!PyLong_Check(object)) return std::nullopt;
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return value;
  const std::uint64_t large = PyLong_AsUnsignedLongLong(object);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  throw Error(ErrorKind::value,
              concat(nb::cast<std::string_view>(name), " does not fit in 64 bits\n  pass it as a float"));
}

/// Of the type of `like`, which is a plain tensor.
nb::object new_tensor(nb::handle like, nb::handle extents) {
  std::array<PyObject*, max_rank + 1> words = {like.ptr(), extents.ptr()};
  const auto rank = static_cast<std::size_t>(PyTuple_GET_SIZE(extents.ptr()));
  // PyTorch reads separate extents faster than a tuple of them.
  for (std::size_t axis = 0; axis < rank; ++axis) words[axis + 1] = PyTuple_GET_ITEM(extents.ptr(), axis);
  PyObject* const tensor =
      PyObject_VectorcallMethod(known().new_empty.ptr(), words.data(), 1 + std::max<std::size_t>(rank, 1), nullptr);
  if (tensor == nullptr) throw nb::python_error();
  return nb::steal(tensor);
}

}  // namespace

std::pair<nb::object, void*> allocate(const Operand* like, DType type, std::span<const std::int64_t> shape) {
  const nb::object extents = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    PyTuple_SET_ITEM(extents.ptr(), static_cast<Py_ssize_t>(axis), PyLong_FromLongLong(shape[axis]));
  const nb::handle library = like != nullptr ? nb::handle(like->library) : known().numpy;
  nb::object array;
  try {
    array =
        like != nullptr && like->array.type().is(known().tensor) && std::get<View>(like->value).type == type
            ? new_tensor(like->array, extents)
            : library.attr(known().empty)(like != nullptr ? like->array : nb::none(), extents, static_cast<int>(type));
  } catch (const nb::python_error& error) {
    if (!nb::cast<bool>(library.attr("is_out_of_memory")(error.value()))) throw;
    throw Error(ErrorKind::environment, concat("out of memory for an array of ", name_of(type), "[", join(shape, ", "),
                                               "]\n  ", nb::str(error.value()).c_str()));
  }
  DLTensor tensor{};
  if (array.type().is(known().tensor) && known().exchange->describe(array.ptr(), &tensor) == 0)
    return {std::move(array), static_cast<char*>(tensor.data) + tensor.byte_offset};
  PyErr_Clear();
  void* const memory = std::get<View>(read_operand(known().empty, array).value).data;
  return {std::move(array), memory};
}

void set_adapters(nb::handle module, nb::handle ndarray) {
  known().adapters = module.inc_ref();
  known().numpy = nb::object(module.attr("NUMPY")).release();
  known().ndarray = ndarray.inc_ref();
}

Operand read_operand(nb::handle name, nb::handle object) {
  const nb::handle type = object.type();
  const bool is_ndarray = type.is(known().ndarray);
  if (const auto view = is_ndarray                ? read_ndarray(object)
                        : type.is(known().tensor) ? read_tensor(object)
                                                  : std::nullopt) {
    return {*view, nb::borrow(object), nb::borrow(is_ndarray ? known().numpy : known().torch)};
  }
  if (const auto number = read_number(name, object.ptr())) return {*number, {}, {}};

  const nb::object described = known().adapters.attr("describe")(name, object);
  if (const auto number = read_number(name, described.ptr())) return {*number, {}, {}};
  Operand operand{View{}, described.attr("array"), described.attr("library")};
  View& view = std::get<View>(operand.value);
  view.data = PyLong_AsVoidPtr(nb::object(described.attr("address")).ptr());
  view.type = dtype_named(nb::cast<std::string_view>(described.attr("dtype"))).value();
  view.rank = static_cast<int>(nb::len(nb::object(described.attr("shape"))));
  for (int axis = 0; axis < std::min(view.rank, max_rank); ++axis) {
    view.extents[axis] = nb::cast<std::int64_t>(described.attr("shape")[axis]);
    view.strides[axis] = nb::cast<std::int64_t>(described.attr("strides")[axis]);
  }
  view.device = described.attr("gpu").is_none() ? cpu() : cuda(nb::cast<int>(described.attr("gpu")));
  view.writable = nb::cast<bool>(described.attr("writable"));
  if (!known().tensor.is_valid() && type.is(nb::getattr(operand.library, "tensor_type", nb::none())))
    learn_tensor_type(type, operand.library);
  return operand;
}

Stream current_stream(const Operand& operand) {
  const int ordinal = std::get<View>(operand.value).device.ordinal;
  void* stream = nullptr;
  if (!operand.library.is(known().torch))
    return static_cast<Stream>(PyLong_AsVoidPtr(operand.library.attr("stream")(ordinal).ptr()));
  if (known().exchange->current_stream(dl_cuda, ordinal, &stream) != 0) throw nb::python_error();
  return static_cast<Stream>(stream);
}

}  // namespace ricci::python
