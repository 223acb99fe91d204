#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/common/fault_record.hpp"
#include "plan/matrix_product.hpp"
#include "ricci/view.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

/// Thrown when a compiler rejects source. Whether that is the user's C++ or a bug, only the caller knows.
struct CompileFailure {
  std::string log;
};

struct Grid {
  std::int64_t tasks = 1;
  int threads = 1;
  std::int64_t shared_bytes = 0;
  bool is_chained = false;
  /// On a CPU, a second kernel that each task goes on to, and where its arguments start.
  void* next_entry = nullptr;
  std::size_t next_arguments = 0;
};

/// A fault record for one call at a time, and a cheap way to learn that it is still empty.
class Watch {
 public:
  Watch() = default;
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  virtual ~Watch() = default;

  [[nodiscard]] virtual void* record() = 0;
  virtual void mark(Stream /*stream*/) {}
  /// Waits for the work before the mark, and polls meanwhile. If that throws, it stops the work first, and the watch is
  /// then of no more use.
  virtual void wait_interruptibly() {}
  /// Waits for the work before the mark. If that has recorded a fault, returns it and empties the record.
  virtual std::optional<kernel::FaultRecord> take(Stream stream) = 0;
};

/// A place where kernels run: the CPU, or one CUDA context. Runtimes, and the code that they load, live as long as the
/// process. Work on a GPU is queued on `stream`; work on the CPU is done on return.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  [[nodiscard]] virtual Target target() const = 0;

  /// Makes the runtime usable on this thread until `leave` is given what this returns.
  virtual bool enter() { return false; }
  virtual void leave(bool /*entered*/) noexcept {}

  /// Compiles `source`, or finds it in the disk cache, and returns the module.
  virtual void* load(const std::string& source) = 0;
  virtual void* entry(void* module, const std::string& name) = 0;
  virtual void launch(void* entry, std::span<std::uint64_t> arguments, const Grid& grid, Stream stream) = 0;

  /// These need a target that has a BLAS. The first does what a graph capture would forbid the second.
  virtual void prepare_blas() {}
  virtual void multiply(const MatrixProduct& product, const ProductMemory& memory, Stream stream) = 0;

  /// Aligned for any vector access.
  virtual std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) = 0;
  /// Memory that any stream may use at once. Freeing it waits for all of them, but disturbs no graph capture.
  virtual std::shared_ptr<void> allocate_unordered(std::size_t bytes) { return allocate(bytes, nullptr); }
  /// As `allocate`, for the work of one call, with no allocation on the host's heap once it is warm. See `Scratch`.
  virtual void* take_scratch(std::size_t bytes, Stream stream) = 0;
  virtual void drop_scratch(void* memory, Stream stream) noexcept = 0;
  virtual void clear(void* memory, std::size_t bytes, Stream stream) = 0;
  virtual void queue_copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  /// To or from the host, too. Returns when the copy is complete.
  void copy(void* to, const void* from, std::size_t bytes, Stream stream) {
    queue_copy(to, from, bytes, stream);
    wait(stream);
  }
  virtual void wait(Stream /*stream*/) {}
  /// Makes what is queued on `later` from now on wait for what has been queued on `earlier`.
  virtual void order(Stream /*earlier*/, Stream /*later*/) {}
  virtual bool is_capturing(Stream /*stream*/) { return false; }

  /// Where kernels record faults that no call waits for.
  virtual void* deferred_record() = 0;
  /// Waits for all work, and takes the fault that is there. Each goes to one caller.
  virtual std::optional<kernel::FaultRecord> take_deferred() = 0;

  std::unique_ptr<Watch> borrow_watch(Stream stream) {
    std::unique_lock lock(watches_mutex_, std::try_to_lock);
    if (!lock || watches_.empty()) return make_watch(stream);
    std::unique_ptr<Watch> watch = std::move(watches_.back());
    watches_.pop_back();
    return watch;
  }

  /// Its record must be empty.
  void return_watch(std::unique_ptr<Watch> watch) {
    const std::unique_lock lock(watches_mutex_, std::try_to_lock);
    if (lock) watches_.push_back(std::move(watch));
  }

 private:
  virtual std::unique_ptr<Watch> make_watch(Stream stream) = 0;

  std::mutex watches_mutex_;  ///< only ever tried, so a fork cannot leave anyone waiting for it
  std::vector<std::unique_ptr<Watch>> watches_;
};

/// Holds a runtime entered.
class Entered {
 public:
  explicit Entered(Runtime& runtime) : runtime_(runtime), entered_(runtime.enter()) {}
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { runtime_.leave(entered_); }

 private:
  Runtime& runtime_;
  bool entered_;
};

/// Holds a call's scratch memory. A thread drops what it took last first.
class Scratch {
 public:
  Scratch(Runtime& runtime, std::size_t bytes, Stream stream)
      : runtime_(runtime), stream_(stream), memory_(runtime.take_scratch(bytes, stream)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { runtime_.drop_scratch(memory_, stream_); }

  [[nodiscard]] void* memory() const { return memory_; }

 private:
  Runtime& runtime_;
  Stream stream_;
  void* memory_;
};

[[nodiscard]] Runtime& cpu_runtime();
[[nodiscard]] bool has_cpu_compiler();

/// The runtime of a device's primary context.
[[nodiscard]] Runtime& cuda_runtime(int ordinal);
/// The runtime of the context that owns the view's memory, or null if no context does, as with a pool's memory.
/// Throws if the view is not within memory that its device can reach.
[[nodiscard]] Runtime* cuda_runtime_owning(const View& view, std::string_view name);
/// The device that holds an address; for one that none holds, the current device.
[[nodiscard]] int cuda_device_of(const void* address);
/// The runtime of the current context if that is on the device, and otherwise of the primary one.
[[nodiscard]] Runtime& current_cuda_runtime(int ordinal);

}  // namespace ricci
