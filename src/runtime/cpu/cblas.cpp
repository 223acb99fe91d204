#include "runtime/cpu/cblas.hpp"

#include <dlfcn.h>

#include <complex>
#include <optional>
#include <vector>

#include "ir/containers.hpp"
#include "ir/diagnostic.hpp"
#include "ir/dtype.hpp"
#include "ir/interruption.hpp"
#include "ir/text.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

struct Cblas {
  std::array<void*, 4> gemms{};  ///< s, d, c and z
  bool wide_integers = false;
};

std::vector<std::string> cblas_candidates() {
  if (const std::string named = environment("RICCI_BLAS"); !named.empty()) return {named};
  std::vector<std::string> paths = loaded_libraries();
  std::erase_if(paths, [](const std::string& path) {
    return path.find("openblas") == std::string::npos && path.find("libblis") == std::string::npos;
  });
  paths.insert(paths.end(), {"libopenblas.so.0", "libmkl_rt.so.2", "libblis.so.4"});
  return paths;
}

std::optional<Cblas> open_cblas() {
  for (const std::string& path : cblas_candidates()) {
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    // Some builds take 64-bit integers under the plain names, and only their file's name says so.
    const bool may_be_wide = std::filesystem::path(path).filename().string().find("64") != std::string::npos;
    for (const std::string_view prefix : {"scipy_", ""}) {
      for (const std::string_view suffix : {"64_", ""}) {
        if (library == nullptr || (may_be_wide && prefix.empty() && suffix.empty())) continue;
        Cblas found{{}, !suffix.empty()};
        for (std::size_t k = 0; k < found.gemms.size(); ++k)
          found.gemms[k] = dlsym(library, concat(prefix, "cblas_", std::string(1, "sdcz"[k]), "gemm", suffix).c_str());
        if (!contains(found.gemms, nullptr)) return found;
      }
    }
  }
  return std::nullopt;
}

const std::optional<Cblas>& cblas() {
  static const std::optional<Cblas> found = open_cblas();
  return found;
}

/// `Factor` is how the function takes its two scalars.
template <class Integer, class Factor>
void call_gemm(void* gemm, const MatrixProduct& product, const ProductMemory& memory, Factor one, Factor zero) {
  enum Layout : int { row_major = 101, as_it_is = 111, transposed = 112 };
  using Gemm = void (*)(int, int, int, Integer, Integer, Integer, Factor, const void*, Integer, const void*, Integer,
                        Factor, void*, Integer);
  const auto& matrices = product.matrices;
  const auto layout = [&](std::size_t k) { return matrices[k].transposed ? transposed : as_it_is; };
  for (std::int64_t batch = 0; batch < product.batches; ++batch) {
    const auto first = [&](std::size_t k) {
      return static_cast<char*>(memory[k]) + batch * matrices[k].batch_stride * bytes_of(matrices[k].type);
    };
    reinterpret_cast<Gemm>(gemm)(row_major, layout(0), layout(1), product.rows, product.columns, product.depth, one,
                                 first(0), matrices[0].leading, first(1), matrices[1].leading,
                                 product.accumulates ? one : zero, first(2), matrices[2].leading);
    Interruptible::poll();
  }
}

template <class Integer>
void call_gemm(const MatrixProduct& product, const ProductMemory& memory) {
  static constexpr std::complex<float> one = 1;
  static constexpr std::complex<double> wide_one = 1;
  static constexpr std::complex<double> zero = 0;
  const auto& gemms = cblas()->gemms;
  switch (product.matrices[0].type) {
    case DType::float32: return call_gemm<Integer>(gemms[0], product, memory, 1.0F, 0.0F);
    case DType::float64: return call_gemm<Integer>(gemms[1], product, memory, 1.0, 0.0);
    case DType::complex64: return call_gemm<Integer, const void*>(gemms[2], product, memory, &one, &zero);
    default: return call_gemm<Integer, const void*>(gemms[3], product, memory, &wide_one, &zero);
  }
}

}  // namespace

bool has_cblas() { return cblas().has_value(); }

std::string describe_cblas() {
  if (has_cblas()) return library_of(cblas()->gemms[0]).lexically_normal();
  const std::string named = environment("RICCI_BLAS");
  throw Error(ErrorKind::environment, concat(named.empty() ? "no OpenBLAS, MKL or BLIS was found"
                                                           : concat("RICCI_BLAS names ", named, ", which is no CBLAS"),
                                             ", so large matrix products are slower\n"
                                             "  install one: apt install libopenblas0, or conda install libopenblas"));
}

void multiply_by_cblas(const MatrixProduct& product, const ProductMemory& memory) {
  // Nothing interrupts a BLAS, so each call gets at most a few tenths of a second on one core.
  constexpr double most_work = 0x1p33;
  const double bytes = bytes_of(product.matrices[0].type);
  const double work =
      bytes * bytes / 16 * static_cast<double>(product.rows * product.columns) * static_cast<double>(product.depth);
  const bool by_rows = product.rows > product.columns;
  if (work <= most_work || (by_rows ? product.rows : product.columns) == 1)
    return cblas()->wide_integers ? call_gemm<std::int64_t>(product, memory) : call_gemm<int>(product, memory);

  const auto side = by_rows ? &MatrixProduct::rows : &MatrixProduct::columns;
  MatrixProduct half = product;
  half.*side /= 2;
  multiply_by_cblas(half, memory);
  ProductMemory rest = memory;
  for (const std::size_t k : {by_rows ? 0 : 1, 2}) {
    const MatrixProduct::Matrix& matrix = product.matrices[k];
    const std::int64_t stride = by_rows != matrix.transposed ? matrix.leading : 1;
    rest[k] = static_cast<char*>(memory[k]) + half.*side * stride * bytes_of(matrix.type);
  }
  half.*side = product.*side - half.*side;
  multiply_by_cblas(half, rest);
}

}  // namespace ricci
