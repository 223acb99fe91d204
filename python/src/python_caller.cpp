#include "python_caller.hpp"

#include "ir/dtype.hpp"
#include "ir/sizes.hpp"
#include "runtime/cpu/memory.hpp"

namespace ricci::python {
namespace {

std::string_view text_of(nb::handle name) {
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

bool is_on_gpu(const Operand& operand) { return operand.device.kind == DeviceKind::cuda; }

}  // namespace

void warn_of_slowness(const std::string& text) {
  nb::module_::import_("ricci._errors").attr("warn")(nb::bytes(text.data(), text.size()));
}

/// Empty, but with memory from an earlier call. The interpreter's lock guards it.
PythonCaller::Lists& PythonCaller::spare_lists() {
  static Lists lists;
  return lists;
}

PythonCaller::PythonCaller(const Engine& engine, nb::handle keywords) : lists_(std::move(spare_lists())) {
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  std::pair<nb::handle, nb::handle> out;
  for (Py_ssize_t position = 0; keywords.is_valid() && PyDict_Next(keywords.ptr(), &position, &name, &value) != 0;) {
    if (text_of(name) == "out" && engine.takes_out()) {
      out = {name, value};
    } else {
      add(name, value);
    }
  }
  if (any_of(operands_, is_on_gpu)) take_numbers_beside_gpu_arrays();
  if (!out.first.is_valid() || out.second.is_none()) return;
  if (nb::isinstance<nb::tuple>(out.second)) {
    for (const nb::handle array : nb::borrow<nb::tuple>(out.second)) add(out.first, array);
  } else {
    add(out.first, out.second);
  }
}

PythonCaller::~PythonCaller() {
  if (own_scratch_ && device_.kind == DeviceKind::cuda) {
    const Unlocked unlocked;
    own_scratch_.reset();
  }
  operands_.clear();
  arguments_.clear();
  results_.clear();
  spare_lists() = std::move(lists_);
}

void PythonCaller::add(nb::handle name, nb::handle value) {
  if (override_.is_valid()) return;  // which may know values that cannot be read here
  if (!reads_directly_ && is_plain_tensor(value)) reads_directly_ = !is_torch_watching();
  Argument& argument = arguments_.emplace_back(text_of(name), false);
  const Operand& operand = operands_.emplace_back(read_operand(name, value, reads_directly_, argument.value));
  sharing_ = std::max(sharing_, operand.sharing);
  override_ = operand.override_function;
}

/// PyTorch, CuPy and JAX all take a host array with no axes for a number.
void PythonCaller::take_numbers_beside_gpu_arrays() {
  for (std::size_t k = 0; k < operands_.size(); ++k) {
    const auto number = number_in(arguments_[k]);
    if (!number) continue;
    operands_[k] = {};
    arguments_[k].value = *number;
  }
}

bool PythonCaller::wants_determinism() const {
  return any_of(operands_, [](const Operand& operand) { return is_tensor(operand); }) && is_torch_deterministic();
}

Stream PythonCaller::begin(Device device, Runtime& runtime) {
  device_ = device;
  runtime_ = &runtime;
  if (device.kind == DeviceKind::cpu) return nullptr;
  const Operand& leader = *first();
  stream_ = stream_of(leader);
  for (const Operand& operand : operands_) {
    if (!operand.array.is_valid() || (!operand.stream && !leader.stream)) continue;
    Stream stream = stream_of(operand);
    if (stream != stream_ && !contains(other_streams_, stream)) other_streams_.push_back(stream);
  }
  if (other_streams_.empty()) return stream_;
  const Unlocked unlocked;
  // A capture runs nothing, and may not refer to a stream outside it.
  if (runtime.is_capturing(stream_)) other_streams_.clear();
  for (Stream other : other_streams_) runtime.order(other, stream_);
  return stream_;
}

void* PythonCaller::add_new_result(DType type, std::span<const std::int64_t> shape) {
  auto [array, memory] = allocate(first(), type, shape);
  if (device_.kind == DeviceKind::cpu) advise_huge_pages(memory, saturating_product(shape) * bytes_of(type));
  results_.push_back(std::move(array));
  return memory;
}

void* PythonCaller::allocate_scratch(std::size_t bytes) {
  if (device_.kind == DeviceKind::cpu) return own_scratch_.emplace(*runtime_, bytes, stream_).memory();
  const Sharing sharing = first()->sharing;
  if (sharing > Sharing::pooled || (sharing == Sharing::pooled && runtime_->is_capturing(stream_))) {
    const Unlocked unlocked;
    return own_scratch_.emplace(*runtime_, bytes, stream_).memory();
  }
  const DType type = first()->type;
  const std::array shape = {static_cast<std::int64_t>(bytes - 1) / bytes_of(type) + 1};
  void* memory = nullptr;
  std::tie(library_scratch_, memory) = allocate(first(), type, shape);
  return memory;
}

void PythonCaller::will_write(std::size_t argument) {
  static const nb::handle method = PyUnicode_InternFromString("will_write");
  operands_[argument].library.attr(method)(operands_[argument].array);
}

void PythonCaller::warn(const std::string& text) { warn_of_slowness(text); }

void PythonCaller::check_interruption() {
  resume();
  const std::exception_ptr raised = PyErr_CheckSignals() != 0 ? std::make_exception_ptr(nb::python_error()) : nullptr;
  pause();
  if (raised) std::rethrow_exception(raised);
}

nb::object PythonCaller::finish(bool as_tuple) {
  if (device_.kind == DeviceKind::cuda && (sharing_ == Sharing::lent || !other_streams_.empty())) {
    const Entered entered(*runtime_);
    const Unlocked unlocked;
    for (Stream other : other_streams_) runtime_->order(stream_, other);
    if (sharing_ == Sharing::lent && !runtime_->is_capturing(stream_)) runtime_->wait(stream_);
  }
  if (!as_tuple) return results_[0];
  nb::list all;
  for (const nb::object& result : results_) all.append(result);
  return nb::tuple(all);
}

const Operand* PythonCaller::first() const {
  const auto found =
      std::find_if(operands_.begin(), operands_.end(), [](const Operand& operand) { return operand.array.is_valid(); });
  return found == operands_.end() ? nullptr : &*found;
}

}  // namespace ricci::python
