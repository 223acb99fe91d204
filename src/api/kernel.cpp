#include <cstdio>

#include "api/arguments.hpp"
#include "api/engine.hpp"
#include "api/explain.hpp"
#include "ir/memory.hpp"
#include "ir/sizes.hpp"

namespace ricci {
namespace {

/// Allocates from the library's own pools, and collects the results.
class CppCaller final : public Caller {
 public:
  CppCaller(std::span<const Argument> arguments, std::span<Array> results, Stream stream)
      : arguments_(arguments), results_(results), stream_(stream) {}

  [[nodiscard]] bool trusts_arrays() const override { return false; }

  Stream begin(Device device, Runtime& runtime) override {
    device_ = device;
    runtime_ = &runtime;
    return stream_;
  }

  void* add_new_result(DType type, std::span<const std::int64_t> shape) override {
    const std::shared_ptr<void> memory = runtime_->allocate(saturating_product(shape) * bytes_of(type), stream_);
    results_[count_++] = Array(dense_view(memory.get(), type, shape, device_), memory);
    return memory.get();
  }

  void add_given_result(std::size_t argument) override { results_[count_++] = Array(*view_in(arguments_[argument])); }
  void* allocate_scratch(std::size_t bytes) override { return scratch_.emplace(*runtime_, bytes, stream_).memory(); }
  void warn(const std::string& text) override { std::fprintf(stderr, "warning: %s\n", text.c_str()); }

 private:
  std::span<const Argument> arguments_;
  std::span<Array> results_;
  std::size_t count_ = 0;
  Stream stream_;
  Device device_;
  Runtime* runtime_ = nullptr;
  std::optional<Scratch> scratch_;
};

}  // namespace

Kernel::Kernel(std::string_view source, const Options& options) : engine_(std::make_shared<Engine>(source, options)) {}

Array Kernel::operator()(std::span<const Argument> arguments, Stream stream) const {
  if (engine_->result_count() != 1)
    throw Error(ErrorKind::type, concat("this program has ", engine_->result_count(), " results: call Kernel::run"));
  Array result;
  CppCaller caller(arguments, {&result, 1}, stream);
  engine_->call(arguments, caller);
  return result;
}

std::vector<Array> Kernel::run(std::span<const Argument> arguments, Stream stream) const {
  std::vector<Array> results(engine_->result_count());
  CppCaller caller(arguments, results, stream);
  engine_->call(arguments, caller);
  return results;
}

Kernel Kernel::gradient(const std::vector<std::string>& wanted) const {
  return Kernel(engine_->transformed(Transform::Kind::gradient, wanted));
}

Kernel Kernel::tangent(const std::vector<std::string>& wanted) const {
  return Kernel(engine_->transformed(Transform::Kind::tangent, wanted));
}

Kernel Kernel::batch(const std::vector<std::string>& batched) const {
  return Kernel(engine_->transformed(Transform::Kind::batch, batched));
}

std::string Kernel::explain(std::span<const Argument> arguments) const {
  CppCaller caller(arguments, {}, nullptr);
  return engine_->explain(arguments, caller).text;
}

}  // namespace ricci
