#include <chrono>
#include <limits>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "ir/diagnostic.hpp"
#include "ir/interruption.hpp"
#include "ir/memory.hpp"
#include "kernels/common/fault_record.hpp"
#include "runtime/cuda/cublas.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "runtime/runtime.hpp"

namespace ricci {
namespace {

using cuda_driver::check;
using cuda_driver::driver;
using cuda_driver::Handle;

enum DeviceAttribute : int { multiprocessor_count = 16, most_shared_bytes = 97, has_memory_pools = 115 };

constexpr unsigned without_timing = 2;

/// While a stream is being captured, even by another thread, allocating or freeing would otherwise ruin the capture.
template <class Call>
int beside_captures(const cuda_driver::Functions& functions, Call call) {
  int mode = 2;  // relaxed
  functions.cuThreadExchangeStreamCaptureMode(&mode);
  const int status = call();
  functions.cuThreadExchangeStreamCaptureMode(&mode);
  return status;
}

/// A fault also sets a word of the host's memory, so that waiting copies nothing.
/// It is made and destroyed with its context current.
class CudaWatch final : public Watch {
 public:
  CudaWatch(Runtime& runtime, Stream stream)
      : runtime_(runtime), record_(runtime.allocate_unordered(sizeof(kernel::FaultRecord))) {
    constexpr unsigned mapped_everywhere = 3;
    const cuda_driver::Functions& functions = driver();
    void* made = nullptr;
    check(beside_captures(functions,
                          [&] { return functions.cuMemHostAlloc(&made, sizeof(long long), mapped_everywhere); }),
          "allocate host memory");
    alarm_ = {made, [&functions](void* freed) {
                beside_captures(functions, [&] { return functions.cuMemFreeHost(freed); });
              }};
    check(driver().cuEventCreate(&made, without_timing), "make an event");
    event_ = {made, driver().cuEventDestroy_v2};
    reset(stream);
  }

  void* record() override { return record_.get(); }
  void mark(Stream stream) override { check(driver().cuEventRecord(event_.get(), stream), "record an event"); }

  void wait_interruptibly() override {
    constexpr int not_ready = 600;
    constexpr auto patience = std::chrono::milliseconds(20);
    const auto start = std::chrono::steady_clock::now();
    try {
      for (; driver().cuEventQuery(event_.get()) == not_ready; Interruptible::poll()) {
        if (std::chrono::steady_clock::now() - start > patience) std::this_thread::sleep_for(patience / 200);
      }
    } catch (...) {
      stop_kernels();
      throw;
    }
  }

  std::optional<kernel::FaultRecord> take(Stream stream) override {
    check(driver().cuEventSynchronize(event_.get()), "finish a stream's work");
    if (*static_cast<const volatile long long*>(alarm_.get()) == 0) return std::nullopt;
    kernel::FaultRecord record{};
    runtime_.copy(&record, record_.get(), sizeof record, stream);
    reset(stream);
    return record;
  }

 private:
  /// By a copy on another stream, which needs no multiprocessor.
  void stop_kernels() {
    constexpr unsigned non_blocking = 1;
    Stream made = nullptr;
    check(driver().cuStreamCreate(&made, non_blocking), "make a stream");
    const std::shared_ptr<void> stream(made, driver().cuStreamDestroy_v2);
    auto* const word = static_cast<long long*>(alarm_.get());
    *word = 1;
    runtime_.copy(&static_cast<kernel::FaultRecord*>(record_.get())->stop, word, sizeof *word, made);
    check(driver().cuEventSynchronize(event_.get()), "finish a stream's work");
  }

  void reset(Stream stream) {
    const kernel::FaultRecord none{0, static_cast<long long*>(alarm_.get())};
    *none.alarm = 0;
    runtime_.copy(record_.get(), &none, sizeof none, stream);
  }

  Runtime& runtime_;
  std::shared_ptr<void> record_;
  std::shared_ptr<void> alarm_;
  std::shared_ptr<void> event_;
};

class CudaRuntime final : public Runtime {
 public:
  CudaRuntime(Handle context, unsigned long long id) : context_(context), id_(id) {
    const Entered entered(*this);
    check(driver().cuCtxGetDevice(&ordinal_), "find a context's device");
    target_ = {DeviceKind::cuda, attribute(multiprocessor_count), attribute(most_shared_bytes),
               [this] { return cublas_.is_there(cuda_driver::capability_of(ordinal_)); },
               cuda_driver::capability_of(ordinal_)};
  }

  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] Target target() const override { return target_; }

  /// False once the context has been destroyed or reset.
  [[nodiscard]] bool is_alive() const {
    unsigned long long id = 0;
    return functions_.cuCtxGetId(context_, &id) == 0 && id == id_;
  }

  bool enter() override {
    Handle current = nullptr;
    check(driver().cuCtxGetCurrent(&current), "find the current context");
    if (current != context_) check(driver().cuCtxPushCurrent_v2(context_), "enter a context");
    return current != context_;
  }

  void leave(bool entered) noexcept override {
    Handle left = nullptr;
    if (entered) functions_.cuCtxPopCurrent_v2(&left);
  }

  void* load(const std::string& source) override {
    // Made now, because a graph capture, which needs the record, forbids making it.
    if (source.find("record_fault") != std::string::npos) deferred_record();
    const std::string image = compile_cuda(source, cuda_driver::capability_of(ordinal_));
    Handle module = nullptr;
    check(driver().cuModuleLoadData(&module, image.data()), "load a kernel");
    return module;
  }

  void* entry(void* module, const std::string& name) override {
    constexpr int most_dynamic_shared_bytes = 8;
    Handle function = nullptr;
    check(driver().cuModuleGetFunction(&function, module, name.c_str()), "find a kernel");
    check(driver().cuFuncSetAttribute(function, most_dynamic_shared_bytes, static_cast<int>(target_.shared_bytes)),
          "allow a kernel shared memory");
    return function;
  }

  void launch(void* entry, std::span<std::uint64_t> arguments, const Grid& grid, Stream stream) override {
    if (grid.tasks > std::numeric_limits<int>::max())
      throw Error(ErrorKind::value, "a statement has more iterations than one GPU launch can hold");
    void* block = arguments.data();
    check(driver().cuLaunchKernel(entry, grid.tasks, 1, 1, grid.threads, 1, 1, grid.shared_bytes, stream, &block,
                                  nullptr),
          "launch a kernel");
  }

  void prepare_blas() override { cublas_.prepare(); }
  void multiply(const MatrixProduct& product, const ProductMemory& memory, Stream stream) override {
    cublas_.multiply(product, memory, stream);
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) override {
    return {take_scratch(bytes, stream), [this, stream](void* freed) { drop_scratch(freed, stream); }};
  }

  std::shared_ptr<void> allocate_unordered(std::size_t bytes) override {
    void* memory = nullptr;
    check(beside_captures(functions_, [&] { return driver().cuMemAlloc_v2(&memory, std::max<std::size_t>(bytes, 1)); }),
          concat("allocate ", bytes, " bytes"));
    return {memory, [this](void* freed) {
              release([&] { return beside_captures(functions_, [&] { return functions_.cuMemFree_v2(freed); }); });
            }};
  }

  /// In a capture, this memory belongs to the graph.
  void* take_scratch(std::size_t bytes, Stream stream) override {
    std::call_once(pool_made_, [&] { make_pool(); });
    void* memory = nullptr;
    bytes = std::max<std::size_t>(bytes, 1);
    const int status = pool_ != nullptr ? driver().cuMemAllocFromPoolAsync(&memory, bytes, pool_, stream)
                                        : driver().cuMemAlloc_v2(&memory, bytes);
    if (status != 0) check(status, concat("allocate ", bytes, " bytes"));
    return memory;
  }

  void drop_scratch(void* memory, Stream stream) noexcept override {
    release(
        [&] { return pool_ != nullptr ? functions_.cuMemFreeAsync(memory, stream) : functions_.cuMemFree_v2(memory); });
  }

  void clear(void* memory, std::size_t bytes, Stream stream) override {
    check(driver().cuMemsetD8Async(memory, 0, bytes, stream), "clear memory");
  }

  void queue_copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    check(driver().cuMemcpyAsync(to, from, bytes, stream), "copy memory");
  }

  void wait(Stream stream) override { check(driver().cuStreamSynchronize(stream), "finish a stream's work"); }

  void order(Stream earlier, Stream later) override {
    Handle made = nullptr;
    check(driver().cuEventCreate(&made, without_timing), "make an event");
    const std::shared_ptr<void> event(made, driver().cuEventDestroy_v2);
    check(driver().cuEventRecord(made, earlier), "record an event");
    check(driver().cuStreamWaitEvent(later, made, 0), "make a stream wait");
  }

  bool is_capturing(Stream stream) override {
    int status = 0;
    check(driver().cuStreamIsCapturing(stream, &status), "say whether a stream is being captured");
    return status != 0;
  }

  void* deferred_record() override {
    std::call_once(record_made_, [&] {
      check(driver().cuMemAlloc_v2(&record_, sizeof(kernel::FaultRecord)),
            "allocate (before a graph capture, make one ordinary call)");
      const kernel::FaultRecord none{};
      copy(record_, &none, sizeof none, nullptr);
    });
    return record_;
  }

  std::optional<kernel::FaultRecord> take_deferred() override {
    if (!is_alive()) return std::nullopt;
    const Entered entered(*this);
    const std::lock_guard lock(record_mutex_);
    // Another thread's kernel may be writing the record, so a copy counts only if the version is the same around it.
    for (;;) {
      check(driver().cuCtxSynchronize(), "finish its work");
      kernel::FaultRecord record{};
      copy(&record.version, deferred_record(), sizeof record.version, nullptr);
      if (record.version == 0) return std::nullopt;
      auto version = record.version;
      copy(&record, record_, sizeof record, nullptr);
      copy(&record.version, record_, sizeof record.version, nullptr);
      if (version % 2 == 1 || std::exchange(version, 0) != record.version) continue;
      copy(record_, &version, sizeof version, nullptr);
      return record;
    }
  }

 private:
  std::unique_ptr<Watch> make_watch(Stream stream) override { return std::make_unique<CudaWatch>(*this, stream); }

  /// A context that has been reset, or shut down at exit, has nothing to free, and its addresses may be another's.
  template <class Free>
  void release(Free free) noexcept {
    if (!is_alive() || functions_.cuCtxPushCurrent_v2(context_) != 0) return;
    static_cast<void>(free());
    leave(true);
  }

  [[nodiscard]] int attribute(DeviceAttribute which) const {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, ordinal_), "describe a device");
    return value;
  }

  /// The device's default pool gives its memory back at every synchronisation.
  void make_pool() {
    constexpr int release_threshold = 4;
    if (attribute(has_memory_pools) == 0) return;
    cuda_driver::PoolProperties properties;
    properties.ordinal = ordinal_;
    check(beside_captures(functions_, [&] { return functions_.cuMemPoolCreate(&pool_, &properties); }),
          "make a memory pool");
    std::uint64_t kept_bytes = std::uint64_t{1} << 30;
    check(beside_captures(functions_,
                          [&] { return functions_.cuMemPoolSetAttribute(pool_, release_threshold, &kept_bytes); }),
          "set up a memory pool");
  }

  const cuda_driver::Functions& functions_ = driver();
  Handle context_;
  unsigned long long id_;
  int ordinal_ = 0;
  Target target_;
  Cublas cublas_;
  std::once_flag pool_made_;
  std::once_flag record_made_;
  std::mutex record_mutex_;
  Handle pool_ = nullptr;
  void* record_ = nullptr;
};

struct Registry {
  std::recursive_mutex mutex;
  std::map<unsigned long long, CudaRuntime*> by_context_id;
  std::map<int, CudaRuntime*> primary;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

CudaRuntime& runtime_of(Handle context) {
  unsigned long long id = 0;
  check(driver().cuCtxGetId(context, &id), "identify a context");
  const std::lock_guard lock(registry().mutex);
  CudaRuntime*& runtime = registry().by_context_id[id];
  if (runtime == nullptr) runtime = new CudaRuntime(context, id);
  return *runtime;
}

}  // namespace

Runtime& cuda_runtime(int ordinal) {
  const cuda_driver::Functions& functions = driver();
  const std::lock_guard lock(registry().mutex);
  CudaRuntime*& runtime = registry().primary[ordinal];
  if (runtime != nullptr && runtime->is_alive()) return *runtime;
  if (ordinal < 0 || ordinal >= cuda_device_count()) {
    throw Error(ErrorKind::value,
                concat("there is no device cuda:", ordinal, "; the driver has ", cuda_device_count()));
  }
  Handle context = nullptr;
  check(functions.cuDevicePrimaryCtxRetain(&context, ordinal), "open a device");
  return *(runtime = &runtime_of(context));
}

int cuda_device_of(const void* address) {
  constexpr std::array attributes = {2, 9};
  unsigned type = 0;
  int ordinal = 0;
  std::array<void*, attributes.size()> answers = {&type, &ordinal};
  if (address != nullptr) {
    check(driver().cuPointerGetAttributes(attributes.size(), attributes.data(), answers.data(), address),
          "describe a pointer");
  }
  return type != 0 || driver().cuCtxGetDevice(&ordinal) == 0 ? ordinal : 0;
}

Runtime& current_cuda_runtime(int ordinal) {
  Handle current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "find the current context");
  return current != nullptr && runtime_of(current).ordinal() == ordinal ? runtime_of(current) : cuda_runtime(ordinal);
}

Runtime* cuda_runtime_owning(const View& view, std::string_view name) {
  // A kernel that touches any other memory would break CUDA for the whole process.
  constexpr std::array attributes = {1, 2, 8, 9};
  constexpr unsigned device_memory = 2;
  const Footprint footprint = footprint_of(view);
  Handle context = nullptr;
  for (const std::uintptr_t address : {footprint.end - 1, footprint.begin}) {
    unsigned type = 0;
    unsigned managed = 0;
    int ordinal = 0;
    std::array<void*, attributes.size()> answers = {&context, &type, &managed, &ordinal};
    const char* const pointer = static_cast<const char*>(view.data) +
                                static_cast<std::ptrdiff_t>(address - reinterpret_cast<std::uintptr_t>(view.data));
    check(driver().cuPointerGetAttributes(attributes.size(), attributes.data(), answers.data(), pointer),
          "describe a pointer");
    if (type == 0 || (type == device_memory && managed == 0 && ordinal != view.device.ordinal)) {
      throw Error(ErrorKind::value,
                  concat(name, " is said to be on cuda:", view.device.ordinal,
                         ", but not all of it is in that device's memory\n",
                         "  check its pointer, its extents and its device; ricci::copy moves host data"));
    }
    if (type != device_memory || managed != 0) context = nullptr;
  }
  return context != nullptr ? &runtime_of(context) : nullptr;
}

}  // namespace ricci
