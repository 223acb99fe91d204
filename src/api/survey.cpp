#include "api/survey.hpp"

#include <functional>

#include "ir/text.hpp"
#include "ricci/ricci.hpp"
#include "runtime/cpu/cblas.hpp"
#include "runtime/cpu/compiler.hpp"
#include "runtime/cpu/processors.hpp"
#include "runtime/cuda/cublas.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/runtime.hpp"

namespace ricci {
namespace {

/// `describe` throws if the thing is missing or does not work.
Finding look_for(std::string what, const std::function<std::string()>& describe) {
  try {
    return {what, true, describe()};
  } catch (const std::exception& error) {
    return {std::move(what), false, error.what()};
  }
}

std::string try_a_kernel(Device device, const std::string& description) {
  constexpr std::int32_t count = 1000;
  std::vector<std::int32_t> values(count);
  for (std::int32_t k = 0; k < count; ++k) values[k] = k;
  try {
    const Array x = copy(view(values.data(), {count}), device);
    const Array y = copy(Kernel("y[i] = 2 * x[i] + 1")({{"x", x}}).view(), cpu());
    for (std::int32_t k = 0; k < count; ++k) {
      if (y.data<std::int32_t>()[k] != 2 * k + 1) throw Error(ErrorKind::environment, "its result is wrong");
    }
  } catch (const std::exception& error) {
    throw Error(ErrorKind::environment, concat(description, "; a kernel failed: ", error.what()));
  }
  return concat(description, "; a kernel ran");
}

using cuda_driver::capability_of;

std::string describe_driver() {
  const int version = cuda_driver::version();
  return concat("for CUDA ", version / 1000, ".", version % 1000 / 10, ", with ",
                counted(cuda_device_count(), "GPU", "GPUs"));
}

std::string describe_gpu(int ordinal) {
  std::array<char, 256> name{};
  cuda_driver::check(cuda_driver::driver().cuDeviceGetName(name.data(), name.size() - 1, ordinal), "name a device");
  const int capability = capability_of(ordinal);
  return concat(name.data(), ", compute capability ", capability / 10, ".", capability % 10, " (sm_", capability, ":",
                cuda_runtime(ordinal).target().multiprocessors, ")");
}

}  // namespace

std::vector<Finding> survey() {
  std::vector<Finding> findings = {
      look_for("C++ compiler", describe_cpu_compiler),
      look_for("BLAS", describe_cblas),
      look_for("CPU", [] { return try_a_kernel(cpu(), counted(thread_count(), "thread", "threads")); }),
      look_for("CUDA driver", describe_driver),
  };
  if (const int gpus = cuda_device_count(); gpus > 0) {
    findings.push_back(look_for("NVRTC", [] { return describe_nvrtc(capability_of(0)); }));
    findings.push_back(look_for("cuBLAS", [] { return describe_cublas(capability_of(0)); }));
    for (int ordinal = 0; ordinal < gpus; ++ordinal) {
      findings.push_back(
          look_for(concat("cuda:", ordinal), [=] { return try_a_kernel(cuda(ordinal), describe_gpu(ordinal)); }));
    }
  }
  findings.push_back(look_for("cache", describe_cache));
  return findings;
}

}  // namespace ricci
