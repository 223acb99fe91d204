#include "runtime/cuda/driver.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "ir/diagnostic.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace cuda_driver {
namespace {

std::atomic<bool> forked = false;

std::string describe(const Functions& functions, int status) {
  const char* text = nullptr;
  functions.cuGetErrorString(status, &text);
  return concat(text != nullptr ? text : "unknown error", " (CUDA error ", status, ")");
}

Functions open_driver() {
  const std::string named = environment("RICCI_CUDA_DRIVER");
  void* const library = dlopen(named.empty() ? "libcuda.so.1" : named.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(ErrorKind::environment, concat("there is no CUDA driver: ", dlerror(),
                                               "\n  install NVIDIA's driver, version 525 or later (in a container, "
                                               "pass the GPU in), or use arrays on the CPU"));
  }
  Functions functions;
  const auto find = [library](auto& function, const char* name) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, name));
    if (function == nullptr)
      throw Error(ErrorKind::environment,
                  concat("the CUDA driver is too old: it has no ", name, "\n  install version 525 or later"));
  };
#define RICCI_FIND(name, ...) find(functions.name, #name);
  RICCI_CUDA_FUNCTIONS(RICCI_FIND)
#undef RICCI_FIND
  if (const int status = functions.cuInit(0); status != 0) {
    throw Error(ErrorKind::environment,
                concat("the CUDA driver cannot start: ", describe(functions, status),
                       "\n  see whether nvidia-smi lists a GPU, and what CUDA_VISIBLE_DEVICES is"));
  }
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return functions;
}

}  // namespace

const Functions& driver() {
  static const Functions functions = open_driver();
  if (forked) {
    throw Error(ErrorKind::environment,
                "CUDA cannot be used in a process that was forked after its parent had used it\n  start workers by "
                "spawning instead");
  }
  return functions;
}

int version() {
  int number = 0;
  check(driver().cuDriverGetVersion(&number), "give its version");
  return number;
}

int capability_of(int ordinal) {
  constexpr int capability_major = 75;
  constexpr int capability_minor = 76;
  int major = 0;
  int minor = 0;
  check(driver().cuDeviceGetAttribute(&major, capability_major, ordinal), "describe a device");
  check(driver().cuDeviceGetAttribute(&minor, capability_minor, ordinal), "describe a device");
  return 10 * major + minor;
}

void check(int status, std::string_view doing) {
  if (status != 0)
    throw Error(ErrorKind::environment, concat("CUDA failed to ", doing, ": ", describe(driver(), status)));
}

}  // namespace cuda_driver

int cuda_device_count() {
  try {
    int count = 0;
    cuda_driver::check(cuda_driver::driver().cuDeviceGetCount(&count), "count the devices");
    return count;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace ricci
