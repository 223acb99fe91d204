// The part of libcuda that ricci uses, on host memory. Naming this library in RICCI_CUDA_DRIVER and RICCI_NVRTC runs
// the real CUDA skeletons, and the real runtime around them, with no GPU.
//
// RICCI_EMULATOR_VERSION (13000), RICCI_EMULATOR_CAPABILITY (90) and RICCI_EMULATOR_BYTES (2^32, the largest
// allocation) describe another machine, and RICCI_EMULATOR_LIBRARIES (12) is the CUDA that NVRTC and cuBLAS are from.
// With RICCI_EMULATOR_IDLE=1, any image loads and no kernel runs, so that RICCI_NVRTC can be a real one.

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "machine.hpp"

namespace {

using emulator::setting;

constexpr int invalid_value = 1;
constexpr int out_of_memory = 2;
constexpr int invalid_context = 201;
constexpr int launch_failed = 719;
constexpr int most_shared_bytes = 99 << 10;

struct Function {
  void (*kernel)(const void*);
  int argument_bytes;
};

const bool is_idle = setting("RICCI_EMULATOR_IDLE", 0) != 0;
int the_context = 0;
thread_local std::vector<void*> contexts;
std::mutex mutex;
std::map<const char*, std::size_t> allocations;
const char* last_failure = "";

/// Kernels on a stream of the caller's own run as late as they may: when that stream is next used for anything else.
std::map<void*, std::vector<std::function<const char*()>>> queued;

int drain(void* stream) {
  const std::lock_guard lock(mutex);
  for (const auto& kernel : std::exchange(queued[stream], {})) {
    if (const char* const failure = kernel()) return last_failure = failure, launch_failed;
  }
  return 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }
int cuDriverGetVersion(int* version) { return *version = setting("RICCI_EMULATOR_VERSION", 13000), 0; }
int cuGetErrorString(int status, const char** text) {
  return *text = status == launch_failed   ? last_failure
                 : status == out_of_memory ? "out of memory"
                                           : "refused by the emulator",
         0;
}
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGetName(char* name, int bytes, int /*device*/) { return std::snprintf(name, bytes, "the emulator"), 0; }

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const auto capability = static_cast<int>(setting("RICCI_EMULATOR_CAPABILITY", 90));
  const std::map<int, int> values = {
      {16, 2}, {75, capability / 10}, {76, capability % 10}, {97, most_shared_bytes}, {115, 1}};
  return values.contains(attribute) ? (*value = values.at(attribute), 0) : invalid_value;
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return *context = &the_context, 0; }
int cuCtxGetCurrent(void** context) { return *context = contexts.empty() ? nullptr : contexts.back(), 0; }
int cuCtxGetDevice(int* device) { return *device = 0, contexts.empty() ? invalid_context : 0; }
int cuCtxGetId(void* /*context*/, unsigned long long* id) { return *id = 1, 0; }
int cuCtxPushCurrent_v2(void* context) { return contexts.push_back(context), 0; }
int cuCtxPopCurrent_v2(void** /*context*/) { return contexts.pop_back(), 0; }
int cuCtxSynchronize() { return contexts.empty() ? invalid_context : 0; }

int cuPointerGetAttributes(unsigned count, const int* attributes, void** answers, const void* pointer) {
  const std::lock_guard lock(mutex);
  auto after = allocations.upper_bound(static_cast<const char*>(pointer));
  const bool ours = after != allocations.begin() && pointer < std::prev(after)->first + std::prev(after)->second;
  for (unsigned k = 0; k < count; ++k) {
    if (attributes[k] == 1) *static_cast<void**>(answers[k]) = ours ? &the_context : nullptr;
    if (attributes[k] != 1) *static_cast<int*>(answers[k]) = ours && attributes[k] == 2 ? 2 : 0;
  }
  return 0;
}

void* emulated_open(const void* image);

int cuModuleLoadData(void** module, const void* image) {
  *module = is_idle ? &the_context : emulated_open(image);
  return contexts.empty() ? invalid_context : *module == nullptr ? invalid_value : 0;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  if (is_idle) return *function = module, 0;
  const auto* const bytes = static_cast<const int*>(dlsym(module, (std::string(name) + "_bytes").c_str()));
  if (bytes == nullptr) return invalid_value;
  return *function = new Function{reinterpret_cast<void (*)(const void*)>(dlsym(module, name)), *bytes}, 0;
}

int cuFuncSetAttribute(void* /*function*/, int /*attribute*/, int value) {
  return value > most_shared_bytes ? invalid_value : 0;
}

int cuLaunchKernel(void* handle, unsigned blocks, unsigned /*y*/, unsigned /*z*/, unsigned threads,
                   unsigned /*threads_y*/, unsigned /*threads_z*/, unsigned shared_bytes, void* stream,
                   void** arguments, void** /*extra*/) {
  if (contexts.empty()) return invalid_context;
  if (blocks == 0 || threads == 0 || threads > 1024 || shared_bytes > most_shared_bytes) return invalid_value;
  if (is_idle) return 0;
  std::unique_lock lock(mutex);
  const Function& function = *static_cast<Function*>(handle);
  const auto* const words = static_cast<const std::uint64_t*>(arguments[0]);
  const std::vector<std::uint64_t> copy(words, words + function.argument_bytes / sizeof(std::uint64_t));
  queued[stream].emplace_back([=, kernel = function.kernel] {
    return emulator::run({kernel, copy.data(), static_cast<int>(blocks), static_cast<int>(threads), shared_bytes});
  });
  lock.unlock();
  return stream == nullptr ? drain(stream) : 0;
}

int cuMemAlloc_v2(void** memory, std::size_t bytes) {
  const std::size_t capacity = setting("RICCI_EMULATOR_BYTES", std::int64_t{1} << 32);
  if (contexts.empty()) return invalid_context;
  if (bytes > capacity || posix_memalign(memory, 256, bytes) != 0) return out_of_memory;
  std::memset(*memory, 0xFF, bytes);
  const std::lock_guard lock(mutex);
  return allocations[static_cast<char*>(*memory)] = bytes, 0;
}

int cuMemFree_v2(void* memory) {
  const std::lock_guard lock(mutex);
  if (allocations.erase(static_cast<char*>(memory)) == 0) return invalid_value;
  return std::free(memory), 0;
}

int cuMemPoolCreate(void** pool, const void* /*properties*/) { return *pool = &the_context, 0; }
int cuMemPoolSetAttribute(void* /*pool*/, int /*attribute*/, void* /*value*/) { return 0; }
int cuMemAllocFromPoolAsync(void** memory, std::size_t bytes, void* /*pool*/, void* /*stream*/) {
  return cuMemAlloc_v2(memory, bytes);
}
int cuMemFreeAsync(void* memory, void* stream) { return drain(stream) | cuMemFree_v2(memory); }
int cuMemsetD8Async(void* memory, unsigned char value, std::size_t bytes, void* stream) {
  const int status = drain(stream);
  return std::memset(memory, value, bytes), status;
}
int cuMemcpyAsync(void* to, const void* from, std::size_t bytes, void* stream) {
  const int status = drain(stream);
  return std::memcpy(to, from, bytes), status;
}
int cuMemHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) { return *memory = std::malloc(bytes), 0; }
int cuMemFreeHost(void* memory) { return std::free(memory), 0; }
int cuEventCreate(void** event, unsigned /*flags*/) { return *event = &the_context, 0; }
int cuEventDestroy_v2(void* /*event*/) { return 0; }
int cuEventRecord(void* /*event*/, void* stream) { return drain(stream); }
int cuEventQuery(void* /*event*/) { return 0; }
int cuStreamCreate(void** stream, unsigned /*flags*/) { return *stream = nullptr, 0; }
int cuStreamDestroy_v2(void* /*stream*/) { return 0; }
int cuEventSynchronize(void* /*event*/) { return 0; }
int cuStreamWaitEvent(void* /*stream*/, void* /*event*/, unsigned /*flags*/) { return 0; }
int cuStreamSynchronize(void* stream) { return drain(stream); }
int cuThreadExchangeStreamCaptureMode(int* /*mode*/) { return 0; }
int cuStreamIsCapturing(void* /*stream*/, int* status) { return *status = 0, 0; }
}
