#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ricci/view.hpp"

// The part of the CUDA driver's interface that ricci uses, declared here so that building needs no toolkit.

namespace ricci::cuda_driver {

using Handle = void*;

struct PoolProperties {
  int allocation_type = 1;  ///< pinned
  int handle_types = 0;
  int location_type = 1;  ///< a device
  int ordinal = 0;
  void* security = nullptr;
  std::array<char, 64> reserved{};
};

// The exported name, and the parameters. A bare name is the oldest version of a function, hence the suffixes.
#define RICCI_CUDA_FUNCTIONS(X)                                                                                   \
  X(cuInit, unsigned)                                                                                             \
  X(cuDriverGetVersion, int*)                                                                                     \
  X(cuGetErrorString, int, const char**)                                                                          \
  X(cuDeviceGetCount, int*)                                                                                       \
  X(cuDeviceGetName, char*, int, int)                                                                             \
  X(cuDeviceGetAttribute, int*, int, int)                                                                         \
  X(cuDevicePrimaryCtxRetain, Handle*, int)                                                                       \
  X(cuCtxGetCurrent, Handle*)                                                                                     \
  X(cuCtxGetDevice, int*)                                                                                         \
  X(cuCtxGetId, Handle, unsigned long long*)                                                                      \
  X(cuCtxPushCurrent_v2, Handle)                                                                                  \
  X(cuCtxPopCurrent_v2, Handle*)                                                                                  \
  X(cuCtxSynchronize, void)                                                                                       \
  X(cuPointerGetAttributes, unsigned, const int*, void**, const void*)                                            \
  X(cuModuleLoadData, Handle*, const void*)                                                                       \
  X(cuModuleGetFunction, Handle*, Handle, const char*)                                                            \
  X(cuFuncSetAttribute, Handle, int, int)                                                                         \
  X(cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**, \
    void**)                                                                                                       \
  X(cuMemAlloc_v2, void**, std::size_t)                                                                           \
  X(cuMemFree_v2, void*)                                                                                          \
  X(cuMemPoolCreate, Handle*, const PoolProperties*)                                                              \
  X(cuMemPoolSetAttribute, Handle, int, void*)                                                                    \
  X(cuMemAllocFromPoolAsync, void**, std::size_t, Handle, Stream)                                                 \
  X(cuMemFreeAsync, void*, Stream)                                                                                \
  X(cuMemsetD8Async, void*, unsigned char, std::size_t, Stream)                                                   \
  X(cuMemcpyAsync, void*, const void*, std::size_t, Stream)                                                       \
  X(cuMemHostAlloc, void**, std::size_t, unsigned)                                                                \
  X(cuMemFreeHost, void*)                                                                                         \
  X(cuEventCreate, Handle*, unsigned)                                                                             \
  X(cuEventDestroy_v2, Handle)                                                                                    \
  X(cuEventRecord, Handle, Stream)                                                                                \
  X(cuEventQuery, Handle)                                                                                         \
  X(cuStreamCreate, Stream*, unsigned)                                                                            \
  X(cuStreamDestroy_v2, Stream)                                                                                   \
  X(cuEventSynchronize, Handle)                                                                                   \
  X(cuStreamWaitEvent, Stream, Handle, unsigned)                                                                  \
  X(cuStreamSynchronize, Stream)                                                                                  \
  X(cuThreadExchangeStreamCaptureMode, int*)                                                                      \
  X(cuStreamIsCapturing, Stream, int*)

struct Functions {
#define RICCI_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  RICCI_CUDA_FUNCTIONS(RICCI_MEMBER)
#undef RICCI_MEMBER
};

/// Opens and initialises the driver on first use. Throws, saying what to install, if it cannot.
[[nodiscard]] const Functions& driver();

/// The newest CUDA that the driver supports: 12040 for 12.4.
[[nodiscard]] int version();

/// A device's compute capability: 75 for 7.5.
[[nodiscard]] int capability_of(int ordinal);

/// Throws unless `status` is success.
void check(int status, std::string_view doing);

}  // namespace ricci::cuda_driver
