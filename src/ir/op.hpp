#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/dtype.hpp"
#include "ricci/functions.hpp"

namespace ricci {

/// How an operation's operands and result are typed.
enum class Rule : std::uint8_t {
  keeps,      ///< in the operands' common type
  floating,   ///< the same, but integers become float64
  bitwise,    ///< integers and booleans only
  component,  ///< the operand's type, or the type of its parts
  predicate,  ///< a boolean
  bits,       ///< the unsigned type of the operand's size
};

// The primitives, which `RICCI_FUNCTIONS` adds to: name, operands, rule, whether it takes complex numbers, operator
// symbol (empty for one that is called by name). Each has a host definition in ir/arithmetic.cpp, and one of the same
// name in kernels/common/.
#define RICCI_PRIMITIVES(X)                \
  X(negate, 1, keeps, true, "-")           \
  X(invert, 1, bitwise, false, "~")        \
  X(add, 2, keeps, true, "+")              \
  X(subtract, 2, keeps, true, "-")         \
  X(multiply, 2, keeps, true, "*")         \
  X(divide, 2, floating, true, "/")        \
  X(floor_divide, 2, keeps, false, "//")   \
  X(modulo, 2, keeps, false, "%")          \
  X(power, 2, keeps, true, "**")           \
  X(bit_and, 2, bitwise, false, "&")       \
  X(bit_or, 2, bitwise, false, "|")        \
  X(bit_xor, 2, bitwise, false, "")        \
  X(shift_left, 2, bitwise, false, "<<")   \
  X(shift_right, 2, bitwise, false, ">>")  \
  X(equal, 2, predicate, true, "==")       \
  X(not_equal, 2, predicate, true, "!=")   \
  X(less, 2, predicate, false, "<")        \
  X(less_equal, 2, predicate, false, "<=") \
  X(min, 2, keeps, false, "")              \
  X(max, 2, keeps, false, "")              \
  X(fmin, 2, keeps, false, "")             \
  X(fmax, 2, keeps, false, "")             \
  X(abs, 1, component, true, "")           \
  X(sign, 1, keeps, true, "")              \
  X(floor, 1, keeps, false, "")            \
  X(ceil, 1, keeps, false, "")             \
  X(trunc, 1, keeps, false, "")            \
  X(round, 1, keeps, true, "")             \
  X(isnan, 1, predicate, true, "")         \
  X(isinf, 1, predicate, true, "")         \
  X(isfinite, 1, predicate, true, "")      \
  X(real, 1, component, true, "")          \
  X(imag, 1, component, true, "")          \
  X(conj, 1, keeps, true, "")              \
  X(angle, 1, component, true, "")

#define RICCI_OPS(X) RICCI_PRIMITIVES(X) RICCI_FUNCTIONS(X)

// Those that only passes write: a real's bits, how many bits of a uint32 are set, and the place of an int64's highest.
// No plan has the last, which is its operand with no derivative: see gradient/detached.hpp.
#define RICCI_INTERNAL_OPS(X)        \
  X(bits, 1, bits, false, "")        \
  X(popcount, 1, bitwise, false, "") \
  X(top_bit, 1, bitwise, false, "")  \
  X(detach, 1, keeps, true, "")

/// A total function of scalars that all have one type.
enum class Op : std::uint8_t {
#define RICCI_OP_NAME(name, ...) name,
  RICCI_OPS(RICCI_OP_NAME) RICCI_INTERNAL_OPS(RICCI_OP_NAME)
#undef RICCI_OP_NAME
};

struct OpFacts {
  std::string_view name;
  int arity;
  Rule rule;
  bool takes_complex;
  std::string_view symbol;
  std::string_view numpy_name{};  ///< of a function, if it differs
};

[[nodiscard]] const OpFacts& facts_of(Op op);
/// By the name in `OpFacts`.
[[nodiscard]] std::optional<Op> op_with_name(std::string_view name);
/// The symbol or the function name that programs use.
[[nodiscard]] std::string_view spelling_of(Op op);
[[nodiscard]] DType result_of(Op op, DType operands);
/// The operations that programs call by name.
[[nodiscard]] const std::vector<Op>& named_ops();

/// The checker spells those from `mean` on in terms of the others.
enum class Reducer : std::uint8_t {
  sum,
  prod,
  min,
  max,
  any,
  all,
  argmin,
  argmax,
  logsumexp,
  bisect,
  sort,
  argsort,
  filter,
  mean,
  var,
  std,
  first,
  last,
  median,
  quantile
};

[[nodiscard]] std::string_view name_of(Reducer reducer);
[[nodiscard]] std::optional<Reducer> reducer_named(std::string_view name);
/// What a fold joins two values with.
[[nodiscard]] Op operation_of(Reducer reducer);
[[nodiscard]] inline bool gives_index(Reducer reducer) {
  return reducer == Reducer::argmin || reducer == Reducer::argmax || reducer == Reducer::bisect ||
         reducer == Reducer::argsort;
}
/// Whether a primitive joins its items into a total, so that it may be taken in parts.
[[nodiscard]] inline bool is_fold(Reducer reducer) { return reducer < Reducer::bisect; }
/// Whether it is read at a position.
[[nodiscard]] inline bool is_sequence(Reducer reducer) {
  return reducer == Reducer::sort || reducer == Reducer::argsort || reducer == Reducer::filter;
}
[[nodiscard]] inline bool is_quantile(Reducer reducer) {
  return reducer == Reducer::median || reducer == Reducer::quantile;
}
[[nodiscard]] inline bool is_primitive(Reducer reducer) { return reducer < Reducer::mean; }
[[nodiscard]] inline bool measures_spread(Reducer reducer) {
  return reducer == Reducer::var || reducer == Reducer::std;
}
[[nodiscard]] inline bool picks_item(Reducer reducer) { return reducer == Reducer::first || reducer == Reducer::last; }
/// Whether it has no value over nothing.
[[nodiscard]] inline bool needs_items(Reducer reducer) {
  return (gives_index(reducer) && is_fold(reducer)) || picks_item(reducer) || reducer == Reducer::min ||
         reducer == Reducer::max;
}

}  // namespace ricci
