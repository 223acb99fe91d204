#include "operand.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "dlpack.hpp"
#include "ir/diagnostic.hpp"
#include "ir/dtype.hpp"
#include "ir/memory.hpp"
#include "ir/scalar.hpp"

namespace ricci::python {
namespace {

/// Lives as long as the process. Making it must run no Python: a thread that waits for a static to be made keeps the
/// interpreter's lock.
struct Known {
  nb::handle adapters;
  nb::handle numpy;
  nb::handle ndarray;
  nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
  nb::handle recorded_call = PyUnicode_InternFromString("recorded_call");
  nb::handle is_neg = PyUnicode_InternFromString("is_neg");
  nb::handle empty = PyUnicode_InternFromString("empty");
  nb::handle a_result = PyUnicode_InternFromString("a result");
  nb::handle torch;
  nb::handle tensor;
  nb::handle parameter;
  nb::handle is_grad_enabled;
  nb::handle is_deterministic;
  nb::handle dtypes;
  nb::handle empty_on_cpu;
  nb::handle empty_on_gpu;
  nb::handle current_gpu;
  nb::handle watchers;
  nb::handle forward_gradients;
  nb::handle current_level = PyUnicode_InternFromString("_current_level");
  const ExchangeApi* exchange = nullptr;
};

Known& known() {
  static Known instance;
  return instance;
}

bool read_ndarray(nb::handle object, View& view) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return false;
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
  view.data = buffer.buf;
  view.type = type.value_or(DType::uint8);
  view.rank = buffer.ndim;
  view.writable = buffer.readonly == 0;
  for (int axis = 0; usable && axis < view.rank; ++axis) {
    view.extents[axis] = buffer.shape[axis];
    view.strides[axis] = buffer.strides[axis] / buffer.itemsize;
    usable = buffer.strides[axis] % buffer.itemsize == 0;
  }
  PyBuffer_Release(&buffer);
  return usable;
}

bool is_recorded(nb::handle tensor) {
  return !tensor.attr(known().requires_grad).is(nb::handle(Py_False)) &&
         !known().is_grad_enabled().is(nb::handle(Py_False));
}

/// The exchange table skips PyTorch's own tests for lazy negation or conjugation.
bool read_tensor(nb::handle object, View& view) {
  if (!object.attr(known().is_neg)().is(nb::handle(Py_False))) return false;
  DLTensor tensor{};
  if (known().exchange->describe(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  return tensor.code != DLTensor::complex && read_view(tensor, view);
}

/// After the first plain tensor has come the slow way, the rest can come directly.
void learn_tensor_type(nb::handle library) {
  known().is_deterministic = nb::object(library.attr("is_deterministic")).release();
  known().torch = library.inc_ref();
  const nb::object type = library.attr("tensor_type");
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
  const auto* const exchange =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (exchange->major != 1 || exchange->describe == nullptr) return;
  known().exchange = exchange;
  known().watchers = nb::object(library.attr("watchers")).release();
  known().forward_gradients = nb::object(library.attr("forward_gradients")).release();
  known().parameter = nb::object(library.attr("parameter_type")).release();
  known().is_grad_enabled = nb::object(library.attr("is_grad_enabled")).release();
  known().dtypes = nb::object(library.attr("dtypes")).release();
  known().empty_on_cpu = nb::object(library.attr("empty_on_cpu")).release();
  known().empty_on_gpu = nb::object(library.attr("empty_on_gpu")).release();
  known().current_gpu = nb::object(library.attr("current_gpu")).release();
  known().tensor = type.inc_ref();
}

}  // namespace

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

namespace {

nb::object tuple_of(std::span<const std::int64_t> numbers) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(numbers)));
  for (Py_ssize_t k = 0; k < std::ssize(numbers); ++k) PyTuple_SetItem(tuple.ptr(), k, PyLong_FromLongLong(numbers[k]));
  return tuple;
}

/// By the way that torch.compile's code takes, past the dispatcher. None unless `like` is a tensor that has been read
/// directly, on the CPU or the current GPU.
nb::object new_tensor(const Operand& like, DType type, std::span<const std::int64_t> shape, nb::handle extents) {
  const bool is_on_gpu = like.device.kind == DeviceKind::cuda;
  const nb::handle empty = is_on_gpu ? known().empty_on_gpu : known().empty_on_cpu;
  if (!is_tensor(like) || like.stream || empty.is_none() ||
      (is_on_gpu && nb::cast<int>(known().current_gpu()) != like.device.ordinal))
    return {};
  std::array<std::int64_t, max_rank> strides;
  std::uint64_t dense = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; dense *= std::max<std::int64_t>(shape[axis], 1))
    strides[axis] = static_cast<std::int64_t>(dense);
  return empty(extents, tuple_of({strides.data(), shape.size()}),
               nb::handle(PyList_GetItem(known().dtypes.ptr(), static_cast<Py_ssize_t>(type))));
}

}  // namespace

std::pair<nb::object, void*> allocate(const Operand* like, DType type, std::span<const std::int64_t> shape) {
  const nb::object extents = tuple_of(shape);
  const nb::handle library = like != nullptr ? nb::handle(like->library) : known().numpy;
  nb::object array;
  try {
    if (like != nullptr) array = new_tensor(*like, type, shape, extents);
    if (!array.is_valid())
      array = library.attr(known().empty)(like != nullptr ? like->array : nb::none(), extents, static_cast<int>(type));
  } catch (const nb::python_error& error) {
    if (!nb::cast<bool>(library.attr("is_out_of_memory")(error.value()))) throw;
    throw Error(ErrorKind::environment, concat("out of memory for an array of ", name_of(type), "[", join(shape, ", "),
                                               "]\n  ", nb::str(error.value()).c_str()));
  }
  DLTensor tensor{};
  if (array.type().is(known().tensor) && known().exchange->describe(array.ptr(), &tensor) == 0)
    return {std::move(array), static_cast<char*>(tensor.data) + tensor.byte_offset};
  PyErr_Clear();
  std::variant<View, Scalar> value;
  static_cast<void>(read_operand(known().a_result, array, true, value));
  return {std::move(array), std::get<View>(value).data};
}

void set_adapters(nb::handle module, nb::handle ndarray) {
  known().adapters = module.inc_ref();
  known().numpy = nb::object(module.attr("NUMPY")).release();
  known().ndarray = ndarray.inc_ref();
}

bool is_plain_tensor(nb::handle object) {
  return object.type().is(known().tensor) || object.type().is(known().parameter);
}

bool is_torch_watching() {
  for (const nb::handle watcher : nb::borrow<nb::tuple>(known().watchers)) {
    if (PyObject_IsTrue(watcher().ptr()) != 0) return true;
  }
  return nb::cast<int>(known().forward_gradients.attr(known().current_level)) >= 0;
}

bool is_tensor(const Operand& operand) { return operand.library.is_valid() && operand.library.is(known().torch); }
bool is_torch_deterministic() { return known().is_deterministic().is(nb::handle(Py_True)); }

Operand read_operand(nb::handle name, nb::handle object, bool directly, std::variant<View, Scalar>& value) {
  const auto read_directly = [&](nb::handle library) -> Operand {
    return {nb::borrow(object), std::get<View>(value).type, std::get<View>(value).device, nb::borrow(library)};
  };
  if (object.type().is(known().ndarray)) {
    if (read_ndarray(object, value.emplace<View>())) return read_directly(known().numpy);
  } else if (directly && is_plain_tensor(object)) {
    if (is_recorded(object)) return {.override_function = known().torch.attr(known().recorded_call)};
    if (read_tensor(object, value.emplace<View>())) return read_directly(known().torch);
  }
  if (const auto number = read_number(name, object.ptr())) return value = *number, Operand{};

  const nb::object described = known().adapters.attr("describe")(name, object);
  if (const auto number = read_number(name, described.ptr())) return value = *number, Operand{};
  if (!nb::isinstance<nb::tuple>(described)) return {.override_function = described};
  auto next = [&, position = 0]() mutable { return nb::borrow(PyTuple_GetItem(described.ptr(), position++)); };
  Operand operand{.array = next(), .library = next()};
  View& view = value.emplace<View>();
  view.data = PyLong_AsVoidPtr(next().ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  view.type = operand.type = dtype_named(nb::cast<std::string_view>(next())).value();
  const nb::object shape = next();
  const nb::object strides = next();
  view.rank = static_cast<int>(nb::len(shape));
  for (int axis = 0; axis < std::min(view.rank, max_rank); ++axis) {
    view.extents[axis] = nb::cast<std::int64_t>(shape[axis]);
    view.strides[axis] = nb::cast<std::int64_t>(strides[axis]);
  }
  const nb::object gpu = next();
  view.device = operand.device = gpu.is_none() ? cpu() : cuda(nb::cast<int>(gpu));
  view.writable = nb::cast<bool>(next());
  operand.stream = std::bit_cast<Stream>(nb::cast<std::uintptr_t>(next()));
  operand.sharing = static_cast<Sharing>(nb::cast<int>(next()));
  operand.holder = next();
  operand.is_weak = nb::cast<bool>(next());
  if (!known().torch.is_valid() && nb::hasattr(operand.library, "tensor_type")) learn_tensor_type(operand.library);
  return operand;
}

std::optional<Scalar> number_in(const Argument& argument) {
  const View* const view = std::get_if<View>(&argument.value);
  if (view == nullptr || view->rank != 0 || view->device != cpu() || view->data == nullptr) return std::nullopt;
  const Scalar number = read_element(view->data, view->type);
  const auto* const large = std::get_if<std::uint64_t>(&number);
  return large != nullptr && static_cast<std::int64_t>(*large) >= 0 ? static_cast<std::int64_t>(*large) : number;
}

Stream stream_of(const Operand& operand) {
  if (operand.stream) return *operand.stream;
  void* stream = nullptr;
  if (known().exchange->current_stream(DLTensor::cuda, operand.device.ordinal, &stream) != 0) throw nb::python_error();
  return static_cast<Stream>(stream);
}

}  // namespace ricci::python
