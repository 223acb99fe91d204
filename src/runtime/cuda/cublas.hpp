#pragma once

#include <mutex>
#include <string>

#include "plan/matrix_product.hpp"

namespace ricci {

/// Opens cuBLAS on first use.
[[nodiscard]] bool has_cublas();
/// Its path. Throws, saying what to install, if there is none.
[[nodiscard]] std::string describe_cublas();

/// One context's handle. That context must be current.
class Cublas {
 public:
  void prepare();
  void multiply(const MatrixProduct& product, const ProductMemory& memory, Stream stream);

 private:
  std::mutex mutex_;  ///< a handle holds the stream and the workspace of one call
  void* handle_ = nullptr;
};

}  // namespace ricci
