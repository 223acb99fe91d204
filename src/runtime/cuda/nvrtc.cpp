#include "runtime/cuda/nvrtc.hpp"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <vector>

#include "ir/diagnostic.hpp"
#include "runtime/cuda/libraries.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/runtime.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

#define RICCI_NVRTC_FUNCTIONS(X)                                                                       \
  X(nvrtcVersion, int*, int*)                                                                          \
  X(nvrtcGetNumSupportedArchs, int*)                                                                   \
  X(nvrtcGetSupportedArchs, int*)                                                                      \
  X(nvrtcCreateProgram, void**, const char*, const char*, int, const char* const*, const char* const*) \
  X(nvrtcDestroyProgram, void**)                                                                       \
  X(nvrtcCompileProgram, void*, int, const char* const*)                                               \
  X(nvrtcGetProgramLogSize, void*, std::size_t*)                                                       \
  X(nvrtcGetProgramLog, void*, char*)                                                                  \
  X(nvrtcGetCUBINSize, void*, std::size_t*)                                                            \
  X(nvrtcGetCUBIN, void*, char*)                                                                       \
  X(nvrtcGetPTXSize, void*, std::size_t*)                                                              \
  X(nvrtcGetPTX, void*, char*)

constexpr int oldest_capability = 70;

struct Nvrtc {
#define RICCI_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  RICCI_NVRTC_FUNCTIONS(RICCI_MEMBER)
#undef RICCI_MEMBER
  int version = 0;         ///< 1209 for 12.9
  int capability = 0;      ///< the GPU's, or else the newest major version before that which it knows
  bool is_native = false;  ///< for a GPU that is newer than NVRTC, the driver compiles PTX
  fs::path path;
  std::string identity;

  [[nodiscard]] std::string architecture() const { return concat(is_native ? "sm_" : "compute_", capability); }
};

/// Fills `nvrtc`. Returns why this copy does not do, or an empty string.
std::string take_nvrtc(void* library, int capability, Nvrtc& nvrtc) {
#define RICCI_FIND(name, ...)                                                 \
  nvrtc.name = reinterpret_cast<decltype(nvrtc.name)>(dlsym(library, #name)); \
  if (nvrtc.name == nullptr) return "it has no " #name;
  RICCI_NVRTC_FUNCTIONS(RICCI_FIND)
#undef RICCI_FIND
  int major = 0;
  int minor = 0;
  nvrtc.nvrtcVersion(&major, &minor);
  nvrtc.version = 100 * major + minor;
  if (std::string objection = objection_to(major, capability); !objection.empty()) return objection;

  int count = 0;
  nvrtc.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> capabilities(count);
  nvrtc.nvrtcGetSupportedArchs(capabilities.data());
  nvrtc.capability = 0;
  for (const int known : capabilities) {
    // A later minor version may be a Tegra part, as 10.1 is, whose code runs on no other.
    if (known == capability || (known < capability && known % 10 == 0))
      nvrtc.capability = std::max(nvrtc.capability, known);
  }
  if (nvrtc.capability < oldest_capability) return "it does not know this GPU";
  nvrtc.is_native = nvrtc.capability / 10 == capability / 10;

  nvrtc.path = library_of(reinterpret_cast<void*>(nvrtc.nvrtcVersion));
  // With no path or time, so that a cache serves wherever the same release is installed.
  std::error_code ignored;
  nvrtc.identity = concat("nvrtc ", nvrtc.version, " ", fs::file_size(nvrtc.path, ignored));
  // NVRTC opens this by its bare name, and some builds do not look beside themselves.
  const fs::path folder = fs::canonical(nvrtc.path, ignored).parent_path();
  dlopen((folder / concat("libnvrtc-builtins.so.", major, ".", minor)).c_str(), RTLD_NOW | RTLD_LOCAL);
  return "";
}

/// A failure is not remembered, so that a process can go on once NVRTC has been installed.
const Nvrtc& nvrtc_for(int capability) {
  if (capability < oldest_capability) {
    throw Error(ErrorKind::environment, concat("this GPU has compute capability ", capability / 10, ".",
                                               capability % 10, "; ricci needs 7.0 or later"));
  }
  static std::mutex mutex;
  static auto* const opened = new std::map<int, Nvrtc>;
  const std::lock_guard lock(mutex);
  if (const auto known = opened->find(capability); known != opened->end()) return known->second;
  Nvrtc nvrtc;
  open_nvidia_library({"NVRTC", "nvrtc", "cuda-nvrtc", "cuda-nvrtc", "RICCI_NVRTC"}, capability,
                      [&](void* library) { return take_nvrtc(library, capability, nvrtc); });
  return (*opened)[capability] = std::move(nvrtc);
}

std::string compile(const Nvrtc& nvrtc, const std::string& source, const std::vector<std::string>& flags) {
  // What these would declare is built in, or in kernels/common/foreign.hpp.
  constexpr std::array headers = {"cmath",    "math.h",  "cstdint",   "stdint.h", "cstdlib",
                                  "stdlib.h", "cstddef", "algorithm", "cuda.h",   "cuda_runtime.h"};
  const std::vector<const char*> empty(headers.size(), "");
  void* handle = nullptr;
  if (nvrtc.nvrtcCreateProgram(&handle, source.c_str(), "kernel.cu", headers.size(), empty.data(), headers.data()) != 0)
    throw std::bad_alloc();
  const std::shared_ptr<void> program(handle, [&](void* owned) { nvrtc.nvrtcDestroyProgram(&owned); });
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    get_size(handle, &size);
    std::string bytes(size, '\0');
    get(handle, bytes.data());
    return bytes;
  };
  std::vector<const char*> words;
  for (const std::string& flag : flags) words.push_back(flag.c_str());
  const int status = nvrtc.nvrtcCompileProgram(handle, static_cast<int>(words.size()), words.data());
  if (status == 0)
    return nvrtc.is_native ? fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
                           : fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
  std::string log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
  std::erase(log, '\0');
  constexpr int rejected_source = 6;
  if (status == rejected_source) throw CompileFailure{std::move(log)};
  throw Error(ErrorKind::environment, concat("NVRTC failed with error ", status, "\n", log));
}

}  // namespace

std::string compile_cuda(const std::string& source, int capability) {
  const Nvrtc& nvrtc = nvrtc_for(capability);
  // The planner fuses products itself.
  std::vector<std::string> flags = {"-arch=" + nvrtc.architecture(), "-std=c++20", "-default-device", "--fmad=false",
                                    "-w"};
  if (nvrtc.version >= 1209) flags.emplace_back("--no-cache");
  const std::string key = concat(nvrtc.identity, "\n", join(flags, " "), "\n", source);
  if (auto stored = find_in_cache(key)) return std::move(*stored);
  std::string image = compile(nvrtc, source, flags);
  store_in_cache(key, image);
  return image;
}

std::string describe_nvrtc(int capability) {
  const Nvrtc& nvrtc = nvrtc_for(capability);
  return concat(nvrtc.path.string(), ", version ", nvrtc.version / 100, ".", nvrtc.version % 100, ", for ",
                nvrtc.architecture());
}

}  // namespace ricci
