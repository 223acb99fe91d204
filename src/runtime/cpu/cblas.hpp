#pragma once

#include <string>

#include "plan/matrix_product.hpp"

namespace ricci {

/// Opens a CBLAS on first use: the one that RICCI_BLAS names, or else an OpenBLAS, MKL or BLIS that the process has
/// loaded, such as NumPy's, or that the system has.
[[nodiscard]] bool has_cblas();
/// Its path. Throws, saying what to install, if there is none.
[[nodiscard]] std::string describe_cblas();

/// On the library's own threads.
void multiply_by_cblas(const MatrixProduct& product, const ProductMemory& memory);

}  // namespace ricci
