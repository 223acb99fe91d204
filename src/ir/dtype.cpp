#include "ir/dtype.hpp"

#include <algorithm>
#include <array>

namespace ricci {
namespace {

struct Facts {
  std::string_view name;
  Kind kind;
  int bytes;
};

constexpr std::array<Facts, dtype_count> facts = {{
    {"bool", Kind::boolean, 1},
    {"int8", Kind::integer, 1},
    {"int16", Kind::integer, 2},
    {"int32", Kind::integer, 4},
    {"int64", Kind::integer, 8},
    {"uint8", Kind::integer, 1},
    {"uint16", Kind::integer, 2},
    {"uint32", Kind::integer, 4},
    {"uint64", Kind::integer, 8},
    {"float16", Kind::real, 2},
    {"bfloat16", Kind::real, 2},
    {"float32", Kind::real, 4},
    {"float64", Kind::real, 8},
    {"complex64", Kind::complex, 8},
    {"complex128", Kind::complex, 16},
}};

/// The width of the narrowest real type that holds the values, or the parts, of `type`.
int real_bytes(DType type) { return is_inexact(type) ? bytes_of(component_of(type)) : std::min(2 * bytes_of(type), 8); }

}  // namespace

Kind kind_of(DType type) { return facts[static_cast<std::size_t>(type)].kind; }
int bytes_of(DType type) { return facts[static_cast<std::size_t>(type)].bytes; }
std::string_view name_of(DType type) { return facts[static_cast<std::size_t>(type)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t k = 0; k < facts.size(); ++k) {
    if (facts[k].name == name) return static_cast<DType>(k);
  }
  return std::nullopt;
}

std::optional<DType> find_dtype(Kind kind, bool is_unsigned_integer, std::int64_t bytes) {
  const auto key = [](Kind of, bool is_unsigned_type, std::int64_t size) {
    return (2 * static_cast<std::size_t>(of) + (is_unsigned_type ? 1 : 0)) * 32 + size;
  };
  static const auto table = [&] {
    std::array<std::optional<DType>, 8 * 32> types;
    for (int k = dtype_count; k-- > 0;) {
      const auto type = static_cast<DType>(k);
      types[key(kind_of(type), is_unsigned(type), bytes_of(type))] = type;
    }
    return types;
  }();
  return bytes < 32 ? table[key(kind, is_unsigned_integer, bytes)] : std::nullopt;
}

DType component_of(DType type) {
  return type == DType::complex64 ? DType::float32 : type == DType::complex128 ? DType::float64 : type;
}

DType widest(Kind kind) {
  constexpr std::array types = {DType::boolean, DType::int64, DType::float64, DType::complex128};
  return types[static_cast<std::size_t>(kind)];
}

DType promote(DType a, DType b) {
  if (kind_of(a) < kind_of(b)) std::swap(a, b);
  if (a == b || b == DType::boolean) return a;
  if (is_integer(a)) {
    if (is_unsigned(a) == is_unsigned(b)) return std::max(a, b);
    if (is_unsigned(a)) std::swap(a, b);
    if (b == DType::uint64) return DType::float64;
    return std::max(a, b == DType::uint8 ? DType::int16 : b == DType::uint16 ? DType::int32 : DType::int64);
  }
  const int bytes = std::max(real_bytes(a), real_bytes(b));
  if (kind_of(a) == Kind::complex) return bytes == 8 ? DType::complex128 : DType::complex64;
  if (bytes == 2 && !is_half(b)) return a;
  return bytes == 8 ? DType::float64 : DType::float32;
}

}  // namespace ricci
