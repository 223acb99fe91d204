#include "xla.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <unistd.h>

#include <cfenv>
#include <cstring>
#include <map>

#include "ir/diagnostic.hpp"
#include "ir/memory.hpp"
#include "python_caller.hpp"
#include "runtime/system.hpp"
#include "xla_abi.hpp"

namespace ricci::python {
namespace {

struct XlaCall {
  Engine* engine = nullptr;
  std::vector<std::string> names;
  std::vector<Argument> arguments;
  std::vector<bool> weak;
  std::vector<std::size_t> passed;  ///< the arguments that XLA's first operands are; the kernel reads no other array
  bool takes_numbers = false;       ///< its last operand has the values of its numbers, from `pack_numbers`
  bool reports = false;             ///< it does not fail, but leaves an error's text, or zeros, in its last result
};

std::map<std::string, XlaCall, std::less<>>& xla_calls() {
  static auto* const calls = new std::map<std::string, XlaCall, std::less<>>;
  return *calls;
}

void* memory_of(const xla::Buffers& buffers, std::size_t position, std::span<const std::int64_t> shape) {
  RICCI_ASSERT(std::cmp_less(position, buffers.count));
  const xla::Buffer& buffer = *buffers.items[position];
  RICCI_ASSERT(std::equal(shape.begin(), shape.end(), buffer.extents, buffer.extents + buffer.rank));
  return buffer.data;
}

/// XLA may run a call on the Python thread that made it, but carries no exception back. So one that a signal's handler
/// raises is left for the interpreter to raise next.
bool has_signal_raised() {
  if (gettid() != getpid()) return false;
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() == 0) return false;
  const auto raise = [](void* held) {
    std::unique_ptr<nb::python_error>(static_cast<nb::python_error*>(held))->restore();
    return -1;
  };
  Py_AddPendingCall(raise, new nb::python_error);
  return true;
}

/// XLA has allocated the results already.
class XlaCaller final : public Caller {
 public:
  XlaCaller(const XlaCall& call, const xla::Buffers& results, Stream stream)
      : call_(call), results_(results), stream_(stream) {}

  [[nodiscard]] bool trusts_arrays() const override { return true; }
  [[nodiscard]] bool is_weak(std::size_t argument) const override { return call_.weak[argument]; }
  Stream begin(Device /*device*/, Runtime& runtime) override {
    runtime_ = &runtime;
    return stream_;
  }
  void* add_new_result(DType /*type*/, std::span<const std::int64_t> shape) override {
    return memory_of(results_, count_++, shape);
  }
  void add_given_result(std::size_t /*argument*/) override {}
  void* allocate_scratch(std::size_t bytes) override { return scratch_.emplace(*runtime_, bytes, stream_).memory(); }
  /// XLA's threads must not wait for the interpreter's lock, so the main thread gives it when it next can.
  void warn(const std::string& text) override {
    const auto give = [](void* held) {
      try {
        warn_of_slowness(*std::unique_ptr<std::string>(static_cast<std::string*>(held)));
        return 0;
      } catch (nb::python_error& error) {
        return error.restore(), -1;
      }
    };
    Py_AddPendingCall(give, new std::string(text));
  }
  void check_interruption() override {
    if (has_signal_raised()) throw Error(ErrorKind::environment, "the call was interrupted");
  }

 private:
  const XlaCall& call_;
  const xla::Buffers& results_;
  std::size_t count_ = 0;
  Stream stream_;
  Runtime* runtime_ = nullptr;
  std::optional<Scratch> scratch_;
};

const XlaCall& call_for(const xla::Attributes& attributes) {
  RICCI_ASSERT(attributes.count == 1 && attributes.kinds[0] == xla::Attributes::text);
  const auto& key = *static_cast<const xla::Text*>(attributes.values[0]);
  const std::lock_guard lock(tables_mutex());
  const auto found = xla_calls().find(std::string_view(key.data, key.bytes));
  if (found != xla_calls().end()) return found->second;
  throw Error(ErrorKind::environment, "this call of ricci was traced by another process\n  trace it in this one too");
}

/// The last of some buffers, which is a list of 32-bit words, on either device.
class Words {
 public:
  Words(const xla::Buffers& buffers, bool gpu, Stream stream)
      : buffer_(*buffers.items[buffers.count - 1]),
        runtime_(gpu ? cuda_runtime(cuda_device_of(buffer_.data)) : cpu_runtime()),
        stream_(stream) {}

  [[nodiscard]] std::vector<std::uint32_t> read() const {
    std::vector<std::uint32_t> words(buffer_.extents[0]);
    runtime_.copy(words.data(), buffer_.data, 4 * words.size(), stream_);
    return words;
  }

  /// A byte in each word, and zeros after them.
  void write(std::string_view text) const {
    runtime_.clear(buffer_.data, 4 * buffer_.extents[0], stream_);
    std::vector<std::uint32_t> words;
    for (const unsigned char byte : text.substr(0, buffer_.extents[0])) words.push_back(byte);
    if (!words.empty()) runtime_.copy(buffer_.data, words.data(), 4 * words.size(), stream_);
  }

 private:
  const xla::Buffer& buffer_;
  Runtime& runtime_;
  Entered entered_{runtime_};
  Stream stream_;
};

/// As Python would print it, so that an eager call can raise it again. The last line break ends it.
std::string text_of(const Error& error) {
  constexpr std::array names = {"BadValue", "BadType", "BadIndex", "Error", "Error"};
  return concat("ricci.", names.at(static_cast<std::size_t>(error.kind())), ": ", error.what(), "\n");
}

void run(const XlaCall& call, const xla::Frame& frame, bool gpu, Stream stream) {
  std::vector<Argument> arguments = call.arguments;
  if (call.takes_numbers) {
    const std::vector<std::uint32_t> words = Words(frame.operands, gpu, stream).read();
    std::size_t next = 0;
    for (Argument& argument : arguments) {
      Scalar* const number = std::get_if<Scalar>(&argument.value);
      if (number == nullptr) continue;
      RICCI_ASSERT((next + 1) * sizeof(Scalar) <= 4 * words.size());
      std::memcpy(static_cast<void*>(number), &words[next++ * sizeof(Scalar) / 4], sizeof(Scalar));
    }
  }
  const void* somewhere = nullptr;
  for (std::size_t k = 0; k < call.passed.size(); ++k) {
    View& view = std::get<View>(arguments[call.passed[k]].value);
    view.data = memory_of(frame.operands, k, shape_of(view));
    if (!is_empty(view)) somewhere = view.data;
  }
  const Device device = gpu ? cuda(cuda_device_of(somewhere)) : cpu();
  for (Argument& argument : arguments) {
    if (View* const view = std::get_if<View>(&argument.value)) view->device = device;
  }
  XlaCaller caller(call, frame.results, stream);
  call.engine->call(arguments, caller);
}

/// Each of these two gives the text of an error, or none.
std::string execute(const xla::Frame& frame, bool gpu, Stream stream) {
  const XlaCall& call = call_for(frame.attributes);
  std::string text;
  try {
    run(call, frame, gpu, stream);
  } catch (const Error& error) {
    if (!call.reports) throw;
    text = text_of(error);
  }
  if (call.reports) Words(frame.results, gpu, stream).write(text);
  return "";
}

/// The operand is one shard's report, with the complement of that shard's number above each byte.
std::string raise_report(const xla::Frame& frame, bool gpu, Stream stream) {
  const std::vector<std::uint32_t> words = Words(frame.operands, gpu, stream).read();
  if (words[0] == 0) return "";
  std::string text;
  for (const std::uint32_t word : words) text += static_cast<char>(word & 0xFF);
  return concat(text.c_str(), "  this is shard ", ~words[0] >> 8,
                ", and positions along a sharded axis count from its start\n");
}

/// Returns null, or an error of XLA's.
template <auto Work, bool Gpu>
void* handle(xla::Frame* frame) noexcept {
  if (xla::Extension* const asked = frame->header.extension; asked && asked->kind == xla::Extension::metadata) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(asked)->metadata;
    // XLA drops old minor versions in time, though they differ only in what this does not use.
    metadata.version = {};
    if (frame->functions != nullptr) metadata.version.minor = frame->functions->version.minor;
    metadata.traits = 0;
    return nullptr;
  }
  xla::StreamRequest stream{{sizeof stream}, frame->context, nullptr};
  if (void* const error = Gpu ? frame->functions->get_stream(&stream) : nullptr) return error;

  void* error = nullptr;
  const auto fail = [&](const char* message, xla::Status status) {
    xla::ErrorRequest request{{sizeof request}, message, status};
    error = frame->functions->make_error(&request);
  };
  // XLA's threads flush subnormal numbers to zero.
  std::fenv_t outside;
  std::fegetenv(&outside);
  std::fesetenv(FE_DFL_ENV);
  try {
    const std::string text = Work(*frame, Gpu, static_cast<Stream>(stream.stream));
    if (!text.empty()) fail(text.c_str(), xla::Status::out_of_range);
  } catch (const Error& thrown) {
    fail(text_of(thrown).c_str(), thrown.kind() == ErrorKind::index         ? xla::Status::out_of_range
                                  : thrown.kind() == ErrorKind::environment ? xla::Status::failed_precondition
                                                                            : xla::Status::invalid_argument);
  } catch (const std::exception& thrown) {
    fail(thrown.what(), xla::Status::internal);
  }
  std::fesetenv(&outside);
  return error;
}

template <auto Work>
nb::dict handlers() {
  nb::dict by_platform;
  by_platform["cpu"] = nb::capsule(reinterpret_cast<void*>(handle<Work, false>));
  by_platform["CUDA"] = nb::capsule(reinterpret_cast<void*>(handle<Work, true>));
  return by_platform;
}

nb::bytes pack_numbers(const nb::dict& numbers) {
  static_assert(std::is_trivially_copyable_v<Scalar> && sizeof(Scalar) % 4 == 0);
  std::vector<Scalar> values;
  for (const auto& [name, number] : numbers) values.push_back(read_number(name, number.ptr()).value());
  return nb::bytes(values.data(), values.size() * sizeof(Scalar));
}

/// Keeps a kernel and its arguments, as numbers and stand-ins, for as long as the process lives.
void add_xla_call(const std::string& key, nb::handle kernel, const nb::dict& arguments,
                  const std::vector<std::string>& passed, bool takes_numbers, bool reports) {
  XlaCall call{.engine = &nb::cast<Engine&>(kernel), .takes_numbers = takes_numbers, .reports = reports};
  const PythonCaller caller(*call.engine, arguments);
  call.arguments.assign(caller.arguments().begin(), caller.arguments().end());
  for (const Argument& argument : call.arguments) call.names.emplace_back(argument.name);
  for (std::size_t k = 0; k < call.names.size(); ++k) {
    call.arguments[k].name = call.names[k];
    call.weak.push_back(caller.is_weak(k));
  }
  for (const std::string& name : passed) {
    RICCI_ASSERT(contains(call.names, name));
    call.passed.push_back(std::find(call.names.begin(), call.names.end(), name) - call.names.begin());
  }
  const std::lock_guard lock(tables_mutex());
  if (xla_calls().try_emplace(key, std::move(call)).second) kernel.inc_ref();
}

}  // namespace

void define_xla(nb::module_& module) {
  module.attr("XLA_CALL") = handlers<execute>();
  module.attr("XLA_RAISE") = handlers<raise_report>();
  module.def("add_xla_call", add_xla_call);
  module.def("pack_numbers", pack_numbers);
}

}  // namespace ricci::python
