#include "runtime/cuda/cublas.hpp"

#include <dlfcn.h>

#include <complex>

#include "ir/diagnostic.hpp"
#include "ir/dtype.hpp"
#include "runtime/cuda/libraries.hpp"
#include "runtime/system.hpp"

namespace ricci {

#define RICCI_CUBLAS_FUNCTIONS(X)                                                                              \
  X(cublasCreate_v2, void**)                                                                                   \
  X(cublasGetProperty, int, int*)                                                                              \
  X(cublasSetMathMode, void*, int)                                                                             \
  X(cublasSetStream_v2, void*, Stream)                                                                         \
  X(cublasSetWorkspace_v2, void*, void*, std::size_t)                                                          \
  X(cublasGemmStridedBatchedEx, void*, int, int, int, int, int, const void*, const void*, int, int, long long, \
    const void*, int, int, long long, const void*, void*, int, int, long long, int, int, int)

struct CublasFunctions {
#define RICCI_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  RICCI_CUBLAS_FUNCTIONS(RICCI_MEMBER)
#undef RICCI_MEMBER
};

namespace {

CublasFunctions open_cublas(int capability) {
  CublasFunctions functions;
  open_nvidia_library({"cuBLAS", "cublas", "cublas", "libcublas", "RICCI_CUBLAS"}, capability,
                      [&](void* library) -> std::string {
#define RICCI_FIND(name, ...)                                                         \
  functions.name = reinterpret_cast<decltype(functions.name)>(dlsym(library, #name)); \
  if (functions.name == nullptr) return "it has no " #name;
                        RICCI_CUBLAS_FUNCTIONS(RICCI_FIND)
#undef RICCI_FIND
                        constexpr int major_version = 0;
                        int major = 0;
                        functions.cublasGetProperty(major_version, &major);
                        return objection_to(major, capability);
                      });
  return functions;
}

void check_cublas(int status, std::string_view doing) {
  constexpr int allocation_failed = 3;
  if (status != 0) {
    throw Error(ErrorKind::environment,
                concat("cuBLAS failed to ", doing, status == allocation_failed ? ": out of memory" : "", " (status ",
                       status, ")\n  with deterministic=True, ricci uses its own kernel instead"));
  }
}

int code_of(DType type) {
  switch (type) {
    case DType::float64: return 1;
    case DType::float16: return 2;
    case DType::complex64: return 4;
    case DType::complex128: return 5;
    case DType::bfloat16: return 14;
    default: return 0;
  }
}

}  // namespace

std::string describe_cublas(int capability) {
  return library_of(reinterpret_cast<void*>(open_cublas(capability).cublasCreate_v2));
}

bool Cublas::is_there(int capability) {
  std::call_once(opened_, [&] {
    try {
      functions_ = std::make_shared<CublasFunctions>(open_cublas(capability));
    } catch (const Error&) {  // ricci's own kernels serve
    }
  });
  return functions_ != nullptr;
}

void Cublas::prepare() {
  constexpr int no_sums_in_half_types = 16;
  const std::lock_guard lock(mutex_);
  if (handle_ != nullptr) return;
  void* made = nullptr;
  check_cublas(functions_->cublasCreate_v2(&made), "start");
  check_cublas(functions_->cublasSetMathMode(made, no_sums_in_half_types), "set its precision");
  handle_ = made;
}

void Cublas::multiply(const MatrixProduct& product, const ProductMemory& memory, Stream stream) {
  enum Compute : int { in_float32 = 68, in_float64 = 70, in_tf32 = 77 };
  constexpr int any_algorithm = -1;
  static constexpr std::complex<float> one = 1;
  static constexpr std::complex<double> wide_one = 1;
  static constexpr std::complex<double> zero = 0;
  const auto& [a, b, c] = product.matrices;
  const bool wide = component_of(a.type) == DType::float64;
  const Compute compute = wide ? in_float64 : product.tf32 && !is_half(a.type) ? in_tf32 : in_float32;
  const void* const unit = wide ? static_cast<const void*>(&wide_one) : &one;
  const auto narrow = [](std::int64_t number) { return static_cast<int>(number); };

  const std::lock_guard lock(mutex_);
  check_cublas(functions_->cublasSetStream_v2(handle_, stream), "take a stream");
  check_cublas(functions_->cublasSetWorkspace_v2(handle_, memory[3], MatrixProduct::gpu_workspace_bytes),
               "take a workspace");
  // To cuBLAS, which is column-major, each matrix is its transpose.
  check_cublas(
      functions_->cublasGemmStridedBatchedEx(
          handle_, b.transposed ? 1 : 0, a.transposed ? 1 : 0, narrow(product.columns), narrow(product.rows),
          narrow(product.depth), unit, memory[1], code_of(b.type), narrow(b.leading), b.batch_stride, memory[0],
          code_of(a.type), narrow(a.leading), a.batch_stride, product.accumulates ? unit : &zero, memory[2],
          code_of(c.type), narrow(c.leading), c.batch_stride, narrow(product.batches), compute, any_algorithm),
      "multiply matrices");
}

}  // namespace ricci
