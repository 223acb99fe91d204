// The part of cuBLAS that ricci uses, as plain loops that refuse what the library refuses.

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>

#include "machine.hpp"

extern "C" int cuStreamSynchronize(void* stream);

namespace {

constexpr int status_invalid = 7;
constexpr int status_not_supported = 15;
enum Type : int { float32 = 0, float64 = 1, float16 = 2, complex64 = 4, complex128 = 5, bfloat16 = 14 };
using Number = std::complex<double>;

void* current_stream = nullptr;

double half_value(int type, std::uint16_t bits) {
  if (type == bfloat16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                                     : std::ldexp(fraction + (exponent == 0 ? 0 : 1024), std::max(exponent, 1) - 25);
  return bits >> 15 == 0 ? size : -size;
}

std::uint16_t half_bits(int type, double value) {
  const std::uint16_t infinity = type == bfloat16 ? 0x7F80 : 0x7C00;
  if (std::isnan(value)) return 0x7FFF;
  std::uint16_t bits = 0;
  for (int step = 0x4000; step > 0; step /= 2) {
    if (bits + step <= infinity && half_value(type, bits + step) <= std::abs(value)) bits += step;
  }
  const double middle = (half_value(type, bits) + half_value(type, bits + 1)) / 2;
  if (std::abs(value) > middle || (std::abs(value) == middle && bits % 2 == 1)) ++bits;
  return bits | (std::signbit(value) ? 0x8000 : 0);
}

Number element(const void* memory, int type, long long at) {
  switch (type) {
    case float32: return static_cast<const float*>(memory)[at];
    case float64: return static_cast<const double*>(memory)[at];
    case complex64: return static_cast<const std::complex<float>*>(memory)[at];
    case complex128: return static_cast<const Number*>(memory)[at];
    default: return half_value(type, static_cast<const std::uint16_t*>(memory)[at]);
  }
}

void set_element(void* memory, int type, long long at, Number value) {
  switch (type) {
    case float32: static_cast<float*>(memory)[at] = static_cast<float>(value.real()); break;
    case float64: static_cast<double*>(memory)[at] = value.real(); break;
    case complex64: static_cast<std::complex<float>*>(memory)[at] = value; break;
    case complex128: static_cast<Number*>(memory)[at] = value; break;
    default: static_cast<std::uint16_t*>(memory)[at] = half_bits(type, value.real());
  }
}

}  // namespace

extern "C" {

int cublasCreate_v2(void** handle) { return *handle = &current_stream, 0; }
int cublasGetProperty(int /*property*/, int* major) {
  return *major = emulator::setting("RICCI_EMULATOR_LIBRARIES", 12), 0;
}
int cublasSetMathMode(void* /*handle*/, int /*mode*/) { return 0; }
int cublasSetStream_v2(void* /*handle*/, void* stream) { return current_stream = stream, 0; }
int cublasSetWorkspace_v2(void* /*handle*/, void* memory, std::size_t /*bytes*/) {
  return reinterpret_cast<std::uintptr_t>(memory) % 256 == 0 ? 0 : status_invalid;
}

int cublasGemmStridedBatchedEx(void* /*handle*/, int a_turned, int b_turned, int m, int n, int depth,
                               const void* /*one*/, const void* a, int a_type, int a_leading, long long a_stride,
                               const void* b, int b_type, int b_leading, long long b_stride, const void* beta, void* c,
                               int c_type, int c_leading, long long c_stride, int batches, int /*compute*/,
                               int /*algorithm*/) {
  if (a_type != b_type || a_leading < (a_turned != 0 ? depth : m) || b_leading < (b_turned != 0 ? n : depth) ||
      c_leading < m)
    return status_invalid;
  const bool is_complex = a_type == complex64 || a_type == complex128;
  for (const void* matrix : {a, b, static_cast<const void*>(c)}) {
    if (is_complex && reinterpret_cast<std::uintptr_t>(matrix) % (a_type == complex64 ? 8 : 16) != 0)
      return status_not_supported;
  }
  const bool accumulates = element(beta, a_type == float64 || a_type == complex128 ? float64 : float32, 0) != 0.0;
  cuStreamSynchronize(current_stream);
  for (long long point = 0; point < 1LL * batches * m * n; ++point) {
    const long long i = point % m;
    const long long j = point / m % n;
    const long long batch = point / m / n;
    const long long at = batch * c_stride + i + j * c_leading;
    Number total = accumulates ? element(c, c_type, at) : 0;
    for (long long k = 0; k < depth; ++k) {
      const Number x = element(a, a_type, batch * a_stride + (a_turned != 0 ? k + i * a_leading : i + k * a_leading));
      const Number y = element(b, b_type, batch * b_stride + (b_turned != 0 ? j + k * b_leading : k + j * b_leading));
      total += is_complex ? x * y : x.real() * y.real();
    }
    set_element(c, c_type, at, total);
  }
  return 0;
}
}
