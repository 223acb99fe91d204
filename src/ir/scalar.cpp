#include "ir/scalar.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/containers.hpp"
#include "ir/text.hpp"

namespace ricci {
namespace {

using Complex = std::complex<double>;
constexpr double infinity = std::numeric_limits<double>::infinity();

struct HalfFormat {
  int fraction_bits;
  int bias;
};

HalfFormat format_of(DType type) { return type == DType::float16 ? HalfFormat{10, 15} : HalfFormat{7, 127}; }

double decode_half(std::uint16_t bits, HalfFormat format) {
  const int exponent = (bits & 0x7FFF) >> format.fraction_bits;
  const int fraction = bits & ((1 << format.fraction_bits) - 1);
  double magnitude = fraction == 0 ? infinity : std::numeric_limits<double>::quiet_NaN();
  if (exponent <= 2 * format.bias) {
    const int significand = exponent == 0 ? fraction : fraction + (1 << format.fraction_bits);
    magnitude = std::ldexp(significand, std::max(exponent, 1) - format.bias - format.fraction_bits);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

std::uint16_t encode_half(double value, HalfFormat format) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinite = (2 * format.bias + 1) << format.fraction_bits;
  if (std::isnan(value)) return 0x7FFF;
  if (std::isinf(value)) return static_cast<std::uint16_t>(sign | infinite);
  const int exponent = value == 0 ? 1 - format.bias : std::max(std::ilogb(value), 1 - format.bias);
  const auto significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  const int bits = ((exponent + format.bias - 1) << format.fraction_bits) + significand;
  return static_cast<std::uint16_t>(sign | std::min(bits, infinite));
}

template <class Real>
Real real_part(const Scalar& value) {
  return std::visit(Overloaded{[](Complex z) { return static_cast<Real>(z.real()); },
                               [](auto number) { return static_cast<Real>(number); }},
                    value);
}

Scalar wrap(std::uint64_t bits, DType type) {
  const int unused = 64 - 8 * bytes_of(type);
  if (type == DType::uint64) return bits;
  if (is_unsigned(type)) return static_cast<std::int64_t>(bits << unused >> unused);
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

Scalar saturate(double value, DType type) {
  if (!(value > real_part<double>(lowest(type)))) return lowest(type);
  if (value >= real_part<double>(highest(type))) return highest(type);
  if (type == DType::uint64) return static_cast<std::uint64_t>(value);
  return static_cast<std::int64_t>(value);
}

template <class T>
T read(const void* address) {
  T value{};
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void write(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

std::string real_to_string(double value) {
  const auto narrow = static_cast<float>(value);
  return narrow == value ? real_text(narrow) : real_text(value);
}

}  // namespace

DType dtype_of(const Scalar& value) {
  return std::visit([](auto number) { return dtype_of<decltype(number)>(); }, value);
}

Scalar convert(const Scalar& value, DType type) {
  const Complex* const complex = std::get_if<Complex>(&value);
  const double imag = complex != nullptr ? complex->imag() : 0.0;
  switch (kind_of(type)) {
    case Kind::boolean: return real_part<double>(value) != 0 || imag != 0;
    case Kind::integer:
      return is_inexact(dtype_of(value)) ? saturate(real_part<double>(value), type) : wrap(bits_of(value)[0], type);
    case Kind::real:
      if (is_half(type)) return decode_half(encode_half(real_part<float>(value), format_of(type)), format_of(type));
      return type == DType::float32 ? double{real_part<float>(value)} : real_part<double>(value);
    case Kind::complex: break;
  }
  if (type == DType::complex128) return Complex(real_part<double>(value), imag);
  // Volatile, because some versions of GCC vectorise away a pair of conversions to float and back.
  const volatile float real_narrow = real_part<float>(value);
  const volatile auto imag_narrow = static_cast<float>(imag);
  return Complex(real_narrow, imag_narrow);
}

std::int64_t to_int64(const Scalar& value) {
  const auto* const integer = std::get_if<std::int64_t>(&value);
  return integer != nullptr ? *integer : std::get<std::int64_t>(convert(value, DType::int64));
}

bool to_bool(const Scalar& value) { return std::get<bool>(convert(value, DType::boolean)); }

Scalar lowest(DType type) {
  if (is_inexact(type)) return -infinity;
  if (type == DType::boolean) return false;
  return wrap(is_unsigned(type) ? 0 : std::uint64_t{1} << (8 * bytes_of(type) - 1), type);
}

Scalar highest(DType type) {
  if (is_inexact(type)) return infinity;
  if (type == DType::boolean) return true;
  return wrap(~bits_of(lowest(type))[0], type);
}

Scalar read_element(const void* address, DType type) {
  if (type == DType::boolean) return read<std::uint8_t>(address) != 0;
  if (is_half(type)) return decode_half(read<std::uint16_t>(address), format_of(type));
  if (type == DType::float32) return double{read<float>(address)};
  if (type == DType::float64) return read<double>(address);
  if (type == DType::complex64) return Complex(read<std::complex<float>>(address));
  if (type == DType::complex128) return read<Complex>(address);
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, bytes_of(type));
  return wrap(bits, type);
}

void write_element(void* address, DType type, const Scalar& value) {
  if (is_half(type)) return write(address, encode_half(real_part<float>(value), format_of(type)));
  const Scalar converted = convert(value, type);
  if (type == DType::float32) return write(address, real_part<float>(converted));
  if (type == DType::complex64) return write(address, std::complex<float>(std::get<Complex>(converted)));
  std::memcpy(address, bits_of(converted).data(), bytes_of(type));
}

std::array<std::uint64_t, 2> bits_of(const Scalar& value) {
  using Bits = std::array<std::uint64_t, 2>;
  return std::visit(
      Overloaded{[](Complex z) {
                   return Bits{std::bit_cast<std::uint64_t>(z.real()), std::bit_cast<std::uint64_t>(z.imag())};
                 },
                 [](double real) {
                   return Bits{std::bit_cast<std::uint64_t>(real), 0};
                 },
                 [](auto integer) {
                   return Bits{static_cast<std::uint64_t>(integer), 0};
                 }},
      value);
}

std::string to_string(const Scalar& value) {
  return std::visit(
      Overloaded{[](bool truth) { return std::string(truth ? "True" : "False"); },
                 [](double real) { return real_to_string(real); },
                 [](Complex z) { return concat("(", real_to_string(z.real()), " + ", real_to_string(z.imag()), "j)"); },
                 [](auto integer) { return std::to_string(integer); }},
      value);
}

}  // namespace ricci
