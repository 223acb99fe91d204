#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <thread>

#include "api/engine.hpp"
#include "api/survey.hpp"
#include "ir/dtype.hpp"
#include "ir/sizes.hpp"
#include "ir/table.hpp"

#include "operand.hpp"
#include "runtime/cpu/memory.hpp"
#include "runtime/runtime.hpp"

namespace ricci::python {
namespace {

/// Error texts quote the user's source and compilers' logs, which need not be valid UTF-8.
nb::object to_str(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

/// At exit, Python ends a daemon thread here by unwinding it, which a destructor cannot survive. It sleeps instead.
void resume_python(PyThreadState* thread) noexcept {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

/// One call: reads the keyword arguments, and lets the first array's library allocate.
class PythonCaller final : public Caller {
 public:
  /// `keywords` is a dictionary, or null.
  PythonCaller(const Engine& engine, nb::handle keywords) : lists_(std::move(spare_lists())) {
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
    if (!out.first.is_valid() || out.second.is_none()) return;
    if (nb::isinstance<nb::tuple>(out.second)) {
      for (const nb::handle array : nb::borrow<nb::tuple>(out.second)) add(out.first, array);
    } else {
      add(out.first, out.second);
    }
  }

  ~PythonCaller() override {
    operands_.clear();
    arguments_.clear();
    results_.clear();
    spare_lists() = std::move(lists_);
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
    auto [array, memory] = allocate(model_for(type), type, shape);
    if (device_.kind == DeviceKind::cpu) advise_huge_pages(memory, saturating_product(shape) * bytes_of(type));
    results_.push_back(std::move(array));
    return memory;
  }

  void add_given_result(std::size_t argument) override { results_.push_back(operands_[argument].array); }

  void* allocate_scratch(std::size_t bytes) override {
    if (device_.kind == DeviceKind::cpu) return host_scratch_.emplace(cpu_runtime(), bytes, nullptr).memory();
    const DType type = std::get<View>(first()->value).type;
    const std::array shape = {static_cast<std::int64_t>(bytes - 1) / bytes_of(type) + 1};
    void* memory = nullptr;
    std::tie(device_scratch_, memory) = allocate(first(), type, shape);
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
  void resume() override { resume_python(thread_); }

  nb::object finish(bool as_tuple) {
    if (mixes_streams_) first()->library.attr("wait")(device_.ordinal);
    if (!as_tuple) return results_[0];
    nb::list all;
    for (const nb::object& result : results_) all.append(result);
    return nb::tuple(all);
  }

 private:
  struct Lists {
    std::vector<Operand> operands;
    std::vector<Argument> arguments;
    std::vector<nb::object> results;
  };

  /// Empty, but with memory from an earlier call. The interpreter's lock guards it.
  static Lists& spare_lists() {
    static Lists lists;
    return lists;
  }

  static std::string_view text_of(nb::handle name) {
    Py_ssize_t size = 0;
    const char* const text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
    if (text == nullptr) throw nb::python_error();
    return {text, static_cast<std::size_t>(size)};
  }

  void add(nb::handle name, nb::handle value) {
    const Operand& operand = operands_.emplace_back(read_operand(name, value));
    arguments_.emplace_back(text_of(name), false).value = operand.value;
  }

  [[nodiscard]] const Operand* first() const {
    const auto found = std::find_if(operands_.begin(), operands_.end(),
                                    [](const Operand& operand) { return operand.array.is_valid(); });
    return found == operands_.end() ? nullptr : &*found;
  }

  /// An array like the first. One that has the type already is the quickest to allocate from.
  [[nodiscard]] const Operand* model_for(DType type) const {
    const Operand* const like = first();
    for (const Operand& operand : operands_) {
      if (operand.array.is_valid() && operand.array.type().is(like->array.type()) &&
          std::get<View>(operand.value).type == type)
        return &operand;
    }
    return like;
  }

  Lists lists_;
  std::vector<Operand>& operands_ = lists_.operands;
  std::vector<Argument>& arguments_ = lists_.arguments;
  std::vector<nb::object>& results_ = lists_.results;
  Device device_;
  std::optional<Scratch> host_scratch_;
  nb::object device_scratch_;
  bool mixes_streams_ = false;
  PyThreadState* thread_ = nullptr;
};

nb::ndarray<nb::numpy, std::uint8_t> host_bytes(std::size_t count) {
  auto* const memory = new std::shared_ptr<void>(allocate_host(count));
  const nb::capsule owner(memory, [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
  return {memory->get(), {count}, owner};
}

void set_error(const Error& error) {
  const nb::object type = nb::module_::import_("ricci._errors").attr("BY_KIND")[static_cast<int>(error.kind())];
  PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set_error(error);
  }
}

/// The type's own slot, which saves a method's lookup and a second copy of the keywords.
PyObject* call(PyObject* self, PyObject* positional, PyObject* keywords) {
  try {
    if (!nb::inst_ready(self)) throw Error(ErrorKind::type, "a Kernel is made by ricci.kernel");
    if (PyTuple_Size(positional) != 0) {
      throw Error(ErrorKind::type,
                  "a kernel takes its arguments by name\n  write f(x=x), with the names that the program uses");
    }
    Engine& engine = *nb::inst_ptr<Engine>(self);
    PythonCaller caller(engine, keywords);
    engine.call(caller.arguments(), caller);
    return caller.finish(engine.returns_tuple()).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_error(error);
  } catch (const std::exception& error) {
    set_error(InternalError(error.what()));
  }
  return nullptr;
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);  // kernels in module-level caches are alive at exit, and that is no leak
  nb::register_exception_translator(translate);
  static const std::array<PyType_Slot, 2> slots = {{{Py_tp_call, reinterpret_cast<void*>(call)}, {0, nullptr}}};
  nb::class_<Engine>(
      module, "Kernel", nb::type_slots(slots.data()),
      "A program that compiles itself for the keyword arguments that it is called with, runs on their "
      "device, and returns its result or a tuple of them. `out` gives memory for them. Made by ricci.kernel.")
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
                               std::string cpp, bool interpret, std::map<std::string, std::int64_t> tuning, bool tf32) {
    return new Engine({source.c_str(), source.size()},
                      {deterministic, regroup, deferred ? Check::deferred : Check::now, std::move(cpp), tf32},
                      {interpret, std::move(tuning)});
  });
  module.def("synchronize", [] {
    const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> paused(PyEval_SaveThread(), resume_python);
    synchronize();
  });
  module.def("survey", [] {
    nb::list findings;
    for (const auto& [what, found, text] : survey()) findings.append(nb::make_tuple(what, found, to_str(text)));
    return findings;
  });
  module.def("cuda_device_count", cuda_device_count);
  module.def("add_package_directory", add_package_directory);
  module.def("set_adapters", set_adapters);
  module.def("host_bytes", host_bytes);
  module.attr("LARGE_BYTES") = large_allocation_bytes;
  nb::list names;
  for (int type = 0; type < dtype_count; ++type) names.append(name_of(static_cast<DType>(type)));
  module.attr("DTYPES") = nb::tuple(names);
}

}  // namespace
}  // namespace ricci::python

NB_MODULE(_core, module) { ricci::python::define(module); }
