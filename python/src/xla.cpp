#include "xla.hpp"

#include <cfenv>
#include <cstdio>
#include <map>

#include "ir/memory.hpp"
#include "ir/mistake.hpp"
#include "python_caller.hpp"
#include "runtime/system.hpp"
#include "xla_abi.hpp"

namespace ricci::python {
namespace {

struct XlaCall {
  Engine* engine = nullptr;
  std::vector<std::string> names;
  std::vector<Argument> arguments;
  std::vector<std::size_t> passed;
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

/// XLA has allocated the results already.
class XlaCaller final : public Caller {
 public:
  XlaCaller(const xla::Buffers& results, Stream stream) : results_(results), stream_(stream) {}

  [[nodiscard]] bool trusts_arrays() const override { return true; }
  Stream begin(Device /*device*/, Runtime& runtime) override {
    runtime_ = &runtime;
    return stream_;
  }
  void* add_new_result(DType /*type*/, std::span<const std::int64_t> shape) override {
    return memory_of(results_, count_++, shape);
  }
  void add_given_result(std::size_t /*argument*/) override {}
  void* allocate_scratch(std::size_t bytes) override { return scratch_.emplace(*runtime_, bytes, stream_).memory(); }
  void warn(const std::string& text) override { std::fprintf(stderr, "warning: %s\n", text.c_str()); }

 private:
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

void execute(const xla::Frame& frame, bool gpu, Stream stream) {
  const XlaCall& call = call_for(frame.attributes);
  std::vector<Argument> arguments = call.arguments;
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
  XlaCaller caller(frame.results, stream);
  call.engine->call(arguments, caller);
}

/// Returns null, or an error of XLA's.
template <bool Gpu>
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
    execute(*frame, Gpu, static_cast<Stream>(stream.stream));
  } catch (const Error& thrown) {
    fail(thrown.what(), thrown.kind() == ErrorKind::index         ? xla::Status::out_of_range
                        : thrown.kind() == ErrorKind::environment ? xla::Status::failed_precondition
                                                                  : xla::Status::invalid_argument);
  } catch (const std::exception& thrown) {
    fail(thrown.what(), xla::Status::internal);
  }
  std::fesetenv(&outside);
  return error;
}

}  // namespace

nb::capsule xla_handler(bool gpu) { return {reinterpret_cast<void*>(gpu ? handle<true> : handle<false>)}; }

void add_xla_call(const std::string& key, nb::handle kernel, const nb::dict& arguments,
                  const std::vector<std::string>& passed) {
  XlaCall call{&nb::cast<Engine&>(kernel), {}, {}, {}};
  const PythonCaller caller(*call.engine, arguments);
  call.arguments.assign(caller.arguments().begin(), caller.arguments().end());
  for (const Argument& argument : call.arguments) call.names.emplace_back(argument.name);
  for (std::size_t k = 0; k < call.names.size(); ++k) call.arguments[k].name = call.names[k];
  for (const std::string& name : passed) {
    RICCI_ASSERT(contains(call.names, name));
    call.passed.push_back(std::find(call.names.begin(), call.names.end(), name) - call.names.begin());
  }
  const std::lock_guard lock(tables_mutex());
  if (xla_calls().try_emplace(key, std::move(call)).second) kernel.inc_ref();
}

}  // namespace ricci::python
