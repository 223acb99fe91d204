#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "plan/matrix_product.hpp"

namespace ricci {

struct CublasFunctions;

/// The path of the cuBLAS for GPUs of a capability. Throws, saying what to install, if there is none.
[[nodiscard]] std::string describe_cublas(int capability);

/// One context's handle. That context must be current.
class Cublas {
 public:
  /// Opens the library on first use. The rest needs this to have been true.
  [[nodiscard]] bool is_there(int capability);
  void prepare();
  void multiply(const MatrixProduct& product, const ProductMemory& memory, Stream stream);

 private:
  std::once_flag opened_;
  std::shared_ptr<const CublasFunctions> functions_;
  std::mutex mutex_;  ///< a handle holds the stream and the workspace of one call
  void* handle_ = nullptr;
};

}  // namespace ricci
