#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "api/explain.hpp"
#include "api/faults.hpp"
#include "api/survey.hpp"
#include "classify/batch_axes.hpp"
#include "dlpack.hpp"
#include "python_caller.hpp"
#include "runtime/cpu/memory.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/system.hpp"
#include "signature.hpp"
#include "steps.hpp"
#include "syntax/token.hpp"
#include "warm_calls.hpp"
#include "xla.hpp"

namespace ricci::python {
namespace {

/// Error texts quote the user's source and compilers' logs, which need not be valid UTF-8.
nb::object to_str(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::ndarray<nb::numpy, std::uint8_t> host_bytes(std::size_t count) {
  auto* const memory = new std::shared_ptr<void>(allocate_host(count));
  const nb::capsule owner(memory, [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
  return {memory->get(), {count}, owner};
}

/// The owner and the address of memory in the current context. Freeing it waits for all that may be using it.
nb::tuple device_bytes(int gpu, std::size_t count) {
  std::shared_ptr<void> memory;
  {
    const Unlocked unlocked;
    Runtime& runtime = current_cuda_runtime(gpu);
    const Entered entered(runtime);
    memory = runtime.allocate_unordered(count);
  }
  const nb::capsule owner(new std::shared_ptr<void>(memory), [](void* held) noexcept {
    const Unlocked unlocked;
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  return nb::make_tuple(owner, reinterpret_cast<std::uintptr_t>(memory.get()));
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
  if (takes_warm_calls(self)) return call_function(self, positional, keywords);
  try {
    if (!nb::inst_ready(self)) throw Error(ErrorKind::type, "a Kernel is made by ricci.kernel");
    if (PyTuple_Size(positional) != 0) {
      throw Error(ErrorKind::type,
                  "a kernel takes its arguments by name\n  write f(x=x), with the names that the program uses");
    }
    Engine& engine = *nb::inst_ptr<Engine>(self);
    PythonCaller caller(engine, keywords);
    if (caller.override_function().is_valid())
      return caller.override_function()(nb::handle(self), nb::handle(keywords)).release().ptr();
    engine.call(caller.arguments(), caller);
    return caller.finish(engine.returns_tuple()).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_error(error);
  } catch (const nb::cast_error&) {
    set_error(Error(ErrorKind::type, "an array describes itself with something other than integers that fit 64 bits"));
  } catch (const std::exception& error) {
    set_error(InternalError(error.what()));
  }
  return nullptr;
}

/// Gives a subclass that slot, though it has a `__call__` of its own. Setting an attribute would change the slot too.
void skip_python_call(const nb::type_object& subclass) {
  const auto attributes = nb::steal<nb::dict>(PyObject_GenericGetDict(subclass.ptr(), nullptr));
  if (!attributes.is_valid()) throw nb::python_error();
  const nb::object own = attributes["__call__"];
  subclass.attr("__call__") = nb::type<Engine>().attr("__call__");
  attributes["__call__"] = own;
  PyType_Modified(reinterpret_cast<PyTypeObject*>(subclass.ptr()));
}

std::vector<syntax::Traced> read_functions(const nb::list& functions) {
  std::vector<syntax::Traced> all;
  for (const nb::handle function : functions) {
    syntax::Traced& traced = all.emplace_back();
    traced = {
        nb::cast<std::string>(function[0]), nb::cast<std::size_t>(function[1]), {}, nb::cast<std::size_t>(function[3])};
    for (const nb::handle step : nb::object(function[2])) {
      const nb::object number = step[2];
      traced.steps.push_back({nb::cast<std::string>(step[0]), nb::cast<std::vector<std::size_t>>(step[1]),
                              read_number(nb::str("a number in a function"), number.ptr()).value()});
    }
  }
  return all;
}

// In the order of their enumerators.
constexpr auto transform_words = std::to_array<std::string_view>({"gradient", "tangent", "batch"});
constexpr auto role_words = std::to_array<std::string_view>({"grad", "tangent", "result"});

template <class Enum>
Enum enumerator(std::string_view word, std::span<const std::string_view> words) {
  RICCI_ASSERT(contains(words, word));
  return static_cast<Enum>(std::ranges::find(words, word) - words.begin());
}

using NamedTransforms = std::vector<std::pair<std::string, std::vector<std::string>>>;

std::vector<Transform> read_transforms(const NamedTransforms& named) {
  std::vector<Transform> all;
  for (const auto& [kind, names] : named)
    all.push_back(checked_transform(enumerator<Transform::Kind>(kind, transform_words), names));
  return all;
}

NamedTransforms transforms_of(const Engine& engine) {
  NamedTransforms named;
  for (const auto& [kind, names] : engine.additions().transforms)
    named.emplace_back(transform_words.at(static_cast<std::size_t>(kind)), names);
  return named;
}

std::string argument_for(const Engine& engine, std::string_view role, std::string_view of) {
  return added_name(engine.additions().transforms, enumerator<AddedArgument::Role>(role, role_words), of);
}

void construct(Engine* engine, const nb::bytes& source, bool deterministic, bool regroup, bool tf32, bool deferred,
               std::string cpp, const nb::list& functions, const NamedTransforms& transforms, bool trusted, bool python,
               bool interpret, std::map<std::string, std::int64_t> tuning, int origin) {
  new (engine) Engine({source.c_str(), source.size()},
                      {deterministic, regroup, deferred ? Check::deferred : Check::now, std::move(cpp), tf32, origin},
                      {interpret, std::move(tuning)},
                      {read_functions(functions), read_transforms(transforms), trusted,
                       python ? syntax::Dialect::python : syntax::Dialect::text});
}

/// A method that takes a dictionary of arguments. It gives None unless they all have memory, or stand in for some.
template <auto Method>
nb::object with_arguments(Engine& engine, const nb::dict& arguments) {
  PythonCaller caller(engine, arguments);
  return caller.override_function().is_valid() ? nb::none() : Method(engine, caller);
}

std::optional<DeviceKind> device_for(std::optional<bool> on_gpu) {
  return on_gpu ? std::optional(*on_gpu ? DeviceKind::cuda : DeviceKind::cpu) : std::nullopt;
}

/// The text, the bytes of scratch, and the fields of each `ricci._call.explanation.Launch`.
nb::tuple explain(Engine& engine, const nb::dict& arguments, std::optional<bool> on_gpu) {
  PythonCaller caller(engine, arguments);
  RICCI_ASSERT(!caller.override_function().is_valid());
  const Explanation explanation = engine.explain(caller.arguments(), caller, device_for(on_gpu));
  nb::list launches;
  for (const LaunchReport& launch : explanation.launches) {
    launches.append(nb::make_tuple(launch.kind, launch.times, nb::int_(nb::float_(launch.cost.bytes)),
                                   nb::int_(nb::float_(launch.cost.operations)), launch.scratch_bytes,
                                   launch.is_serial()));
  }
  return nb::make_tuple(to_str(explanation.text), explanation.scratch_bytes, launches);
}

nb::object list_plan(Engine& engine, const nb::dict& arguments, std::optional<bool> on_gpu) {
  PythonCaller caller(engine, arguments);
  RICCI_ASSERT(!caller.override_function().is_valid());
  return to_str(engine.listing(caller.arguments(), caller, device_for(on_gpu)));
}

/// A GPU is its compute capability and its multiprocessors.
bool compile(Engine& engine, const nb::dict& arguments, std::optional<std::pair<int, int>> gpu) {
  PythonCaller caller(engine, arguments);
  RICCI_ASSERT(!caller.override_function().is_valid());
  return engine.compile(caller.arguments(), caller,
                        gpu ? std::optional(AbsentGpu{gpu->first, gpu->second}) : std::nullopt);
}

nb::object signature(Engine& engine, PythonCaller& caller) {
  return signature_of(engine.checked_for(caller.arguments(), caller)->forms.program);
}

nb::object can_fail(Engine& engine, PythonCaller& caller) {
  return nb::bool_(engine.raises_faults() &&
                   can_fail_at_any_size(engine.checked_for(caller.arguments(), caller)->forms.program));
}

/// Each group, as the axis that each of its arrays has in it.
nb::object batches(Engine& engine, PythonCaller& caller) {
  const auto checked = engine.checked_for(caller.arguments(), caller);
  const Program& program = checked->forms.program;
  std::vector<std::map<std::string, std::size_t>> groups;
  for (const BatchAxes& axes : batch_axes(program)) {
    auto& group = groups.emplace_back();
    for (const auto& [array, axis] : axes) group[program.arrays[array].name] = axis;
  }
  return nb::cast(groups);
}

nb::object shapes(Engine& engine, PythonCaller& caller) {
  std::vector<std::vector<std::int64_t>> found;
  engine.inspect(caller.arguments(), caller, [&](const Request& request) {
    for (const ArrayId id : request.forms.program.results) found.push_back(request.binding.shapes[id]);
  });
  return nb::cast(found);
}

nb::object reads(Engine& engine, PythonCaller& caller) { return nb::cast(engine.reads(caller.arguments(), caller)); }

/// The name and the number of operands of each call in the text.
nb::set calls_in(const Engine& engine) {
  nb::set calls;
  for (const syntax::Node& node : engine.syntax().nodes) {
    if (const auto* call = node.as<syntax::Call>()) calls.add(nb::make_tuple(call->name, node.operands.size()));
  }
  return calls;
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);  // kernels in module-level caches are alive at exit, and that is no leak
  nb::register_exception_translator(translate);
  static const std::array<PyType_Slot, 2> slots = {{{Py_tp_call, reinterpret_cast<void*>(call)}, {0, nullptr}}};
  nb::class_<Engine>(module, "Engine", nb::type_slots(slots.data()))
      .def("__init__", construct)
      .def("_explain", explain, nb::arg(), nb::arg().none())
      .def("_listing", list_plan, nb::arg(), nb::arg().none())
      .def("_compile", compile, nb::arg(), nb::arg().none())
      .def("_signature", with_arguments<signature>)
      .def("_can_fail", with_arguments<can_fail>)
      .def("_batch_axes", with_arguments<batches>)
      .def("_shapes", with_arguments<shapes>)
      .def("_reads", with_arguments<reads>)
      .def("_calls", calls_in)
      .def("_argument_for", argument_for)
      .def_prop_ro("_transforms", transforms_of)
      .def_prop_ro("_takes_out", &Engine::takes_out)
      .def_prop_ro("_returns_tuple", &Engine::returns_tuple);

  define_steps(module);
  define_warm_calls(module);
  define_xla(module);
  module.def("skip_python_call", skip_python_call);
  module.def("canonical_name", canonical_name);
  module.def("read_capsule", read_capsule);
  module.def("gpu_of", [](std::uintptr_t address) { return cuda_device_of(std::bit_cast<void*>(address)); });
  module.def("device_bytes", device_bytes);
  module.def("synchronize", synchronize, nb::call_guard<Unlocked>());
  module.def("survey", [] {
    const std::vector<Finding> found = [] {
      const Unlocked unlocked;
      return survey();
    }();
    nb::list findings;
    for (const auto& [what, is_there, text] : found) findings.append(nb::make_tuple(what, is_there, to_str(text)));
    return findings;
  });
  module.def("describe_cache", [] { return to_str(describe_cache()); });
  module.def("cuda_device_count", cuda_device_count);
  module.def("add_package_directory", add_package_directory);
  module.def("set_adapters", set_adapters);
  module.def("host_bytes", host_bytes);
  module.attr("VERSION") = RICCI_VERSION;
  module.attr("MAX_RANK") = max_rank;
  module.attr("LARGE_BYTES") = large_allocation_bytes;
  nb::dict operations;
#define RICCI_ARITY(name, arity, ...) operations[#name] = arity;
  RICCI_OPS(RICCI_ARITY)
#undef RICCI_ARITY
  module.attr("OPERATIONS") = operations;
  nb::dict renamed;
  for (const Op op : named_ops()) {
    if (!facts_of(op).numpy_name.empty()) renamed[nb::cast(facts_of(op).numpy_name)] = facts_of(op).name;
  }
  module.attr("NUMPY_NAMES") = renamed;
  nb::list names;
  for (int type = 0; type < dtype_count; ++type) names.append(name_of(static_cast<DType>(type)));
  module.attr("DTYPES") = nb::tuple(names);
}

}  // namespace
}  // namespace ricci::python

NB_MODULE(_core, module) { ricci::python::define(module); }
