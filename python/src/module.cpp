#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "api/engine.hpp"
#include "ir/dtype.hpp"
#include "ir/table.hpp"
#include "ir/text.hpp"
#include "operand.hpp"
#include "runtime/cpu/memory.hpp"
#include "runtime/runtime.hpp"

namespace ricci::python {
namespace {

/// Error texts quote the user's source and compilers' logs, which need not be valid UTF-8.
nb::object to_str(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

/// One call: reads the keyword arguments, and lets the first array's library allocate.
class PythonCaller final : public Caller {
 public:
  PythonCaller(const Engine& engine, const nb::kwargs& keywords) {
    operands_.reserve(keywords.size());
    arguments_.reserve(keywords.size());
    nb::handle out_name;
    for (const auto [name, value] : keywords) {
      if (nb::cast<std::string_view>(name) == "out" && engine.takes_out()) {
        out_name = name;
      } else {
        add(name, value);
      }
    }
    if (!out_name.is_valid() || keywords[out_name].is_none()) return;
    const nb::object out = keywords[out_name];
    for (const nb::handle array : nb::isinstance<nb::tuple>(out) ? nb::borrow<nb::tuple>(out) : nb::make_tuple(out))
      add(out_name, array);
  }

  [[nodiscard]] std::span<const Argument> arguments() const { return arguments_; }
  [[nodiscard]] bool trusts_arrays() const override { return true; }

  Stream begin(Device device, Runtime& /*runtime*/) override {
    device_ = device;
    if (device.kind == DeviceKind::cpu) return nullptr;
    Stream stream = current_stream(*first());
    for (const Operand& operand : operands_) {
      if (!operand.array.is_valid() || operand.library.is(first()->library) || current_stream(operand) == stream)
        continue;
      operand.library.attr("wait")(device.ordinal);
      mixes_streams_ = true;
    }
    return stream;
  }

  void* add_new_result(DType type, std::span<const std::int64_t> shape) override {
    const auto [array, memory] = allocate(type, shape);
    results_.append(array);
    return memory;
  }

  void add_given_result(std::size_t argument) override { results_.append(operands_[argument].array); }

  void* allocate_scratch(std::size_t bytes) override {
    if (device_.kind == DeviceKind::cpu) return (host_scratch_ = allocate_host(bytes)).get();
    const std::array shape = {static_cast<std::int64_t>(bytes)};
    void* memory = nullptr;
    std::tie(device_scratch_, memory) = allocate(DType::uint8, shape);
    return memory;
  }

  void will_write(std::size_t argument) override {
    static const nb::handle method = PyUnicode_InternFromString("will_write");
    operands_[argument].library.attr(method)(operands_[argument].array);
  }

  void warn(const std::string& text) override {
    if (PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 1) != 0) throw nb::python_error();
  }

  void pause() override { thread_ = PyEval_SaveThread(); }
  void resume() override { PyEval_RestoreThread(thread_); }

  nb::object finish(bool as_tuple) {
    if (mixes_streams_) first()->library.attr("wait")(device_.ordinal);
    return as_tuple ? nb::object(nb::tuple(results_)) : results_[0];
  }

 private:
  void add(nb::handle name, nb::handle value) {
    const Operand& operand = operands_.emplace_back(read_operand(name, value));
    arguments_.emplace_back(nb::cast<std::string_view>(name), false).value = operand.value;
  }

  [[nodiscard]] const Operand* first() const {
    const auto found = std::find_if(operands_.begin(), operands_.end(),
                                    [](const Operand& operand) { return operand.array.is_valid(); });
    return found == operands_.end() ? nullptr : &*found;
  }

  std::pair<nb::object, void*> allocate(DType type, std::span<const std::int64_t> shape) {
    static const nb::handle method = PyUnicode_InternFromString("empty");
    const nb::object extents = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      PyTuple_SetItem(extents.ptr(), static_cast<Py_ssize_t>(axis), PyLong_FromLongLong(shape[axis]));
    const Operand* const like = first();
    const nb::object library = like != nullptr ? like->library : adapters().attr("NUMPY");
    nb::object array;
    try {
      array = library.attr(method)(like != nullptr ? like->array : nb::none(), extents, static_cast<int>(type));
    } catch (const nb::python_error& error) {
      if (!nb::cast<bool>(library.attr("is_out_of_memory")(error.value()))) throw;
      throw Error(ErrorKind::environment, concat("out of memory for an array of ", name_of(type), "[",
                                                 join(shape, ", "), "]\n  ", nb::str(error.value()).c_str()));
    }
    void* const memory = std::get<View>(read_operand(method, array).value).data;
    return {std::move(array), memory};
  }

  std::vector<Operand> operands_;
  std::vector<Argument> arguments_;
  Device device_;
  nb::list results_;
  std::shared_ptr<void> host_scratch_;
  nb::object device_scratch_;
  bool mixes_streams_ = false;
  PyThreadState* thread_ = nullptr;
};

nb::ndarray<nb::numpy, std::uint8_t> host_bytes(std::size_t count) {
  auto* const memory = new std::shared_ptr<void>(allocate_host(count));
  const nb::capsule owner(memory, [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
  return {memory->get(), {count}, owner};
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("ricci._errors").attr("BY_KIND")[static_cast<int>(error.kind())];
    PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
  }
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);  // kernels in module-level caches are alive at exit, and that is no leak
  nb::register_exception_translator(translate);
  nb::class_<Engine>(module, "Kernel",
                     "A program that compiles itself for the arguments that it is called with. Made by ricci.kernel.")
      .def(
          "__call__",
          [](Engine& engine, const nb::args& positional, const nb::kwargs& keywords) {
            if (positional.size() != 0)
              throw Error(ErrorKind::type,
                          "a kernel takes its arguments by name\n  write f(x=x), with the names that the program uses");
            PythonCaller caller(engine, keywords);
            engine.call(caller.arguments(), caller);
            return caller.finish(engine.returns_tuple());
          },
          "Run the program on its arrays' device, and return its result, or a tuple of them. `out` gives memory for "
          "them.")
      .def(
          "explain",
          [](Engine& engine, const nb::kwargs& keywords) {
            PythonCaller caller(engine, keywords);
            return to_str(engine.explain(caller.arguments(), caller));
          },
          "Say, for these arguments: types, ranges, what would run in parallel, and why the rest would not.")
      .def("__repr__",
           [](const Engine& engine) { return nb::str("ricci.kernel({!r})").format(to_str(engine.source())); });

  module.def("make_kernel", [](const nb::bytes& source, bool deterministic, bool regroup, bool deferred,
                               std::string cpp, bool interpret, std::map<std::string, std::int64_t> tuning) {
    return new Engine({source.c_str(), source.size()},
                      {deterministic, regroup, deferred ? Check::deferred : Check::now, std::move(cpp)},
                      {interpret, std::move(tuning)});
  });
  module.def("synchronize", synchronize, nb::call_guard<nb::gil_scoped_release>());
  module.def("cuda_device_count", cuda_device_count);
  module.def("add_package_directory", add_package_directory);
  module.def("host_bytes", host_bytes);
  module.attr("LARGE_BYTES") = large_allocation_bytes;
  nb::list names;
  for (int type = 0; type < dtype_count; ++type) names.append(name_of(static_cast<DType>(type)));
  module.attr("DTYPES") = nb::tuple(names);
}

}  // namespace
}  // namespace ricci::python

NB_MODULE(_core, module) { ricci::python::define(module); }
