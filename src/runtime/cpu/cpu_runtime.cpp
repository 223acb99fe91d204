#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <thread>
#include <utility>

#include "ir/diagnostic.hpp"
#include "kernels/common/fault_record.hpp"
#include "runtime/cpu/cblas.hpp"
#include "runtime/cpu/compiler.hpp"
#include "runtime/cpu/memory.hpp"
#include "runtime/cpu/processors.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/cpu/toolchain.hpp"
#include "runtime/runtime.hpp"

namespace ricci {
namespace {

class CpuWatch final : public Watch {
 public:
  void* record() override { return &record_; }

  std::optional<kernel::FaultRecord> take(Stream /*stream*/) override {
    return record_.version == 0 ? std::nullopt : std::optional(std::exchange(record_, {}));
  }

 private:
  kernel::FaultRecord record_{};
};

/// Each thread keeps its last scratch memory, unless that is large. A call that interrupts another has its own.
struct KeptScratch {
  static constexpr std::size_t most_bytes = std::size_t{16} << 20;
  std::shared_ptr<void> memory;
  std::size_t bytes = 0;
};
thread_local std::vector<KeptScratch> kept_scratch;
thread_local std::size_t scratch_in_use = 0;

/// Entries, each with its arguments.
using Kernels = std::array<std::pair<void*, const void*>, 2>;

void run_in_turn(const void* kernels, long long task) {
  for (const auto& [entry, arguments] : *static_cast<const Kernels*>(kernels))
    reinterpret_cast<TaskFunction>(entry)(arguments, task);
}

class CpuRuntime final : public Runtime {
 public:
  [[nodiscard]] Target target() const override {
    static const std::int64_t threads = thread_count();
    return {.multiprocessors = threads, .has_blas = has_cblas, .multiplies_bfloat16 = multiplies_bfloat16()};
  }

  void* load(const std::string& source) override {
    void* const module = load_cpu_library(source);
    *static_cast<void (**)()>(entry(module, "ricci_poll")) = poll_task;
    return module;
  }

  void* entry(void* module, const std::string& name) override {
    void* const function = dlsym(module, name.c_str());
    RICCI_ASSERT(function != nullptr);
    return function;
  }

  void launch(void* entry, std::span<std::uint64_t> arguments, const Grid& grid, Stream /*stream*/) override {
    if (!grid.next_entry)
      return run_tasks(reinterpret_cast<TaskFunction>(entry), arguments.data(), grid.tasks, grid.is_chained);
    const Kernels both{{{entry, arguments.data()}, {grid.next_entry, &arguments[grid.next_arguments]}}};
    run_tasks(run_in_turn, &both, grid.tasks, grid.is_chained);
  }

  void multiply(const MatrixProduct& product, const ProductMemory& memory, Stream /*stream*/) override {
    multiply_by_cblas(product, memory);
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Stream /*stream*/) override { return allocate_host(bytes); }
  void* take_scratch(std::size_t bytes, Stream /*stream*/) override {
    if (kept_scratch.size() == scratch_in_use) kept_scratch.emplace_back();
    KeptScratch& kept = kept_scratch[scratch_in_use];
    if (kept.bytes < bytes) kept = {allocate_host(bytes), bytes};
    ++scratch_in_use;
    return kept.memory.get();
  }

  void drop_scratch(void* /*memory*/, Stream /*stream*/) noexcept override {
    KeptScratch& kept = kept_scratch[--scratch_in_use];
    if (kept.bytes > KeptScratch::most_bytes) kept = {};
  }

  void clear(void* memory, std::size_t bytes, Stream /*stream*/) override { std::memset(memory, 0, bytes); }
  void queue_copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) override {
    std::memcpy(to, from, bytes);
  }
  void* deferred_record() override { return &record_; }

  std::optional<kernel::FaultRecord> take_deferred() override {
    // An odd version locks the record, as it does for kernels.
    const std::atomic_ref version(record_.version);
    for (auto seen = version.load(); seen != 0; seen = version.load()) {
      if (seen % 2 == 1 || !version.compare_exchange_strong(seen, seen + 1)) {
        std::this_thread::yield();
        continue;
      }
      // Kernels publish these with a fence, which the thread sanitizer does not follow to a plain read.
      const auto read = [](auto& word) { return std::atomic_ref(word).load(std::memory_order_relaxed); };
      kernel::FaultRecord taken{seen,
                                nullptr,
                                read(record_.tag),
                                read(record_.site),
                                read(record_.value),
                                read(record_.extent),
                                read(record_.length),
                                {}};
      std::transform(record_.order, record_.order + taken.length, taken.order, read);
      version.store(0);
      return taken;
    }
    return std::nullopt;
  }

 private:
  std::unique_ptr<Watch> make_watch(Stream /*stream*/) override { return std::make_unique<CpuWatch>(); }
  kernel::FaultRecord record_{};
};

}  // namespace

Runtime& cpu_runtime() {
  static auto* const runtime = new CpuRuntime;
  return *runtime;
}

bool has_cpu_compiler() { return cpu_compiler().has_value(); }

}  // namespace ricci
