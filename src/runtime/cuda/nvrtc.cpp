#include "runtime/cuda/nvrtc.hpp"

#include <dlfcn.h>

#include <vector>

#include "ir/mistake.hpp"
#include "ir/table.hpp"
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

struct Nvrtc {
#define RICCI_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  RICCI_NVRTC_FUNCTIONS(RICCI_MEMBER)
#undef RICCI_MEMBER
  int version = 0;  ///< 1209 for 12.9
  std::vector<int> capabilities;
  std::string identity;
};

std::optional<Nvrtc> try_open(const fs::path& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  Nvrtc nvrtc;
  bool complete = true;
#define RICCI_FIND(name, ...)                                                 \
  nvrtc.name = reinterpret_cast<decltype(nvrtc.name)>(dlsym(library, #name)); \
  complete = complete && nvrtc.name != nullptr;
  RICCI_NVRTC_FUNCTIONS(RICCI_FIND)
#undef RICCI_FIND
  Dl_info found{};
  if (!complete || dladdr(reinterpret_cast<void*>(nvrtc.nvrtcVersion), &found) == 0) return std::nullopt;
  int major = 0;
  int minor = 0;
  int count = 0;
  nvrtc.nvrtcVersion(&major, &minor);
  nvrtc.version = 100 * major + minor;
  nvrtc.nvrtcGetNumSupportedArchs(&count);
  nvrtc.capabilities.resize(count);
  nvrtc.nvrtcGetSupportedArchs(nvrtc.capabilities.data());
  nvrtc.identity = concat("nvrtc ", nvrtc.version, " ", identity_of(found.dli_fname));
  // NVRTC opens this by its bare name, and some builds do not look beside themselves.
  dlopen((fs::path(found.dli_fname).parent_path() / concat("libnvrtc-builtins.so.", major, ".", minor)).c_str(),
         RTLD_NOW | RTLD_LOCAL);
  return nvrtc;
}

Nvrtc open_nvrtc() {
  const int driver_major = driver_major_version();
  for (const fs::path& path : library_candidates("nvrtc", "cuda_nvrtc", "RICCI_NVRTC")) {
    if (auto nvrtc = try_open(path)) return std::move(*nvrtc);
  }
  throw Error(
      ErrorKind::environment,
      concat("NVRTC, which compiles kernels for the GPU, was not found\n  install it with: pip install ",
             driver_major == 12 ? "nvidia-cuda-nvrtc-cu12" : concat("'nvidia-cuda-nvrtc==", driver_major, ".*'"),
             "\n  or install the CUDA toolkit, or set RICCI_NVRTC to the path of libnvrtc.so"));
}

std::string compile(const Nvrtc& nvrtc, const std::string& source, const std::vector<std::string>& flags, bool native) {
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
    return native ? fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
                  : fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
  std::string log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
  std::erase(log, '\0');
  constexpr int rejected_source = 6;
  if (status == rejected_source) throw CompileFailure{std::move(log)};
  throw Error(ErrorKind::environment, concat("NVRTC failed with error ", status, "\n", log));
}

}  // namespace

std::string compile_cuda(const std::string& source, int capability) {
  static const Nvrtc nvrtc = open_nvrtc();
  int nearest = 0;
  for (const int known : nvrtc.capabilities) nearest = known <= capability ? std::max(nearest, known) : nearest;
  if (nearest < 70) {
    throw Error(ErrorKind::environment,
                concat("this GPU has compute capability ", capability / 10, ".", capability % 10,
                       "; ricci needs 7.0 or later, and for 7.0 the NVRTC of CUDA 12"));
  }
  // For a GPU that is newer than NVRTC, the driver compiles PTX. The planner fuses products itself.
  const bool native = nearest / 10 == capability / 10;
  std::vector<std::string> flags = {concat("-arch=", native ? "sm_" : "compute_", nearest), "-std=c++20",
                                    "-default-device", "--fmad=false", "-w"};
  if (nvrtc.version >= 1209) flags.emplace_back("--no-cache");
  return find_or_build(concat(nvrtc.identity, "\n", join(flags, " "), "\n", source),
                       [&] { return compile(nvrtc, source, flags, native); });
}

}  // namespace ricci
