#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "ir/diagnostic.hpp"
#include "ir/op.hpp"
#include "ir/scalar.hpp"
#include "ir/table.hpp"

namespace ricci {

enum class ExprId : std::uint32_t {};
enum class IndexId : std::uint32_t {};
enum class ArrayId : std::uint32_t {};
/// The contents of an array between two assignments.
enum class VersionId : std::uint32_t {};

struct Literal {
  Scalar value;
  bool operator==(const Literal& other) const { return bits_of(value) == bits_of(other.value); }
};
/// A size that a plan has worked out.
struct Given {
  std::int64_t value;
  bool operator==(const Given&) const = default;
};
/// The call's argument at this position.
struct HostScalar {
  std::size_t argument;
  bool operator==(const HostScalar&) const = default;
};
struct Extent {
  ArrayId array;
  std::size_t axis;
  bool operator==(const Extent&) const = default;
};
/// A size that data decide: see `Program::lengths`.
struct Length {
  std::size_t number;
  bool operator==(const Length&) const = default;
};
struct IndexValue {
  IndexId index;
  bool operator==(const IndexValue&) const = default;
};
/// Operands: the subscripts. One that is out of bounds is an error.
struct Load {
  ArrayId array;
  VersionId version;
  bool covered = false;  ///< it was left of `??`, so a branch around it has tested its subscripts
  bool operator==(const Load&) const = default;
};
/// What becomes of a product of reals. See derive/fuse_products.hpp.
enum class Rounding : std::uint8_t {
  open,     ///< nothing has decided yet, so it is rounded
  rounded,  ///< in every program that is derived from this one too
  fused,    ///< the sum or difference that takes it takes its two factors, and rounds once
};

struct Apply {
  Op op;
  Rounding rounding = Rounding::open;
  bool operator==(const Apply&) const = default;
};
/// To a half type, this rounds, and the result is a float32.
struct Convert {
  DType to;
  bool operator==(const Convert&) const = default;
};
/// Operands: a condition and two branches, of which only the chosen one is evaluated.
struct Select {
  bool operator==(const Select&) const = default;
};
/// Operands: the body, the filter, then the start, stop and step of each index, outermost first. Only a fold has
/// several indices. A sequence's last operand is the position that is read: see sequences.hpp.
struct Reduce {
  Reducer reducer;
  std::vector<IndexId> indices;
  bool continues = false;  ///< a sum that is added to a total, and so starts at -0, which leaves any total as it is
  bool rescales = false;   ///< a float product that should stay in range on its way, even if it is taken in order
  bool is_probe = false;   ///< its first index has one value or none, and it is evaluated only for the fault there
  bool is_shared = false;  ///< by its statement's iterations: see derive/sequences/share_sequences.hpp
  bool operator==(const Reduce&) const = default;
};

/// A reduction's total before its first item, which has this type.
[[nodiscard]] Scalar start_of(const Reduce& reduce, DType type);
enum class Requirement : std::uint8_t {
  not_empty,
  exponent_not_negative,
  fits,
  step_not_zero,
  in_sequence,
  fraction,
  counter,
  stated  ///< by a traced function
};
/// Operands: a condition and the value. Both are evaluated, the value first, and a false condition is an error.
struct Require {
  Requirement requirement;
  std::int32_t code = 0;  ///< by which the function that has stated it knows it
  bool operator==(const Require&) const = default;
};
/// Evaluates every operand, and has the value of the last: a function's arguments, then its body.
struct Sequence {
  bool operator==(const Sequence&) const = default;
};
/// Only in a plan. Operands: a value, and the index of some lanes of a GPU. Each lane gets the total of all their
/// values.
struct Across {
  Reducer reducer;
  bool operator==(const Across&) const = default;
};

/// A word of Philox4x32-10. Operands: the key, the counter's first three words, and a number whose two low bits say
/// which word of the block it is.
struct Random {
  std::uint32_t stream = 0;  ///< the counter's fourth word
  bool operator==(const Random&) const = default;
};

/// A call to the user's C++. The name is a C++ identifier that occurs in that source.
struct Foreign {
  std::string name;
  DType common;  ///< the operands' common type, for a function that needs them all alike
  bool operator==(const Foreign&) const = default;
};

using Node = std::variant<Literal, Given, HostScalar, Extent, Length, IndexValue, Load, Apply, Convert, Select, Reduce,
                          Require, Sequence, Across, Random, Foreign>;

struct Expr {
  Node node;
  DType type;  ///< never a half type
  std::vector<ExprId> operands;
  Span span;                  ///< of its first occurrence
  std::vector<IndexId> free;  ///< the indices that it depends on, in order of id
  /// It follows from indices, extents and host scalars in a few steps, and cannot fail.
  bool formula = true;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&node);
  }
  [[nodiscard]] bool is(Op op) const { return as<Apply>() != nullptr && as<Apply>()->op == op; }
  [[nodiscard]] bool is_fused() const { return as<Apply>() != nullptr && as<Apply>()->rounding == Rounding::fused; }
  /// The host can evaluate it before anything runs.
  [[nodiscard]] bool uniform() const { return formula && free.empty(); }
};

/// As Python's `range`. The step is uniform.
struct Range {
  ExprId start;
  ExprId stop;
  ExprId step;
  bool operator==(const Range&) const = default;
};

/// Scalar expressions, each held once. Operands come before their users, and references stay valid as it grows.
/// The builders fold constants and a few exact identities.
class Exprs {
 public:
  const Expr& operator[](ExprId id) const { return exprs_[static_cast<std::size_t>(id)]; }
  [[nodiscard]] std::size_t size() const { return exprs_.size(); }

  ExprId make(Node node, DType type, std::vector<ExprId> operands = {}, Span span = {});

  ExprId literal(const Scalar& value, DType type) { return make(Literal{ricci::convert(value, type)}, computed(type)); }
  ExprId integer(std::int64_t value) { return literal(value, DType::int64); }
  /// An int64 that kernels take as an argument, so that another value needs no other kernel. 0, 1 and -1 are literals.
  ExprId given(std::int64_t value) {
    return value >= -1 && value <= 1 ? integer(value) : make(Given{value}, DType::int64);
  }
  ExprId boolean(bool value) { return literal(value, DType::boolean); }
  ExprId index(IndexId index) { return make(IndexValue{index}, DType::int64); }
  ExprId apply(Op op, ExprId a) { return make(Apply{op}, result_of(op, (*this)[a].type), {a}); }
  ExprId apply(Op op, ExprId a, ExprId b) { return make(Apply{op}, result_of(op, (*this)[a].type), {a, b}); }
  ExprId plus(ExprId a, std::int64_t b) { return apply(Op::add, a, integer(b)); }
  ExprId convert(ExprId a, DType to) { return make(Convert{to}, computed(to), {a}); }
  ExprId select(ExprId condition, ExprId a, ExprId b) { return make(Select{}, (*this)[a].type, {condition, a, b}); }
  /// `a and b`, `a or b`: the second is a branch.
  ExprId both(ExprId a, ExprId b) { return select(a, b, boolean(false)); }
  ExprId either(ExprId a, ExprId b) { return select(a, boolean(true), b); }

  /// `range(stop)`.
  Range range_to(ExprId stop) { return {integer(0), stop, integer(1)}; }
  /// How many values a range has.
  ExprId count(const Range& range);
  /// The last value of a range that is not empty.
  ExprId last(const Range& range);
  Range reversed(const Range& range) {
    return {last(range), apply(Op::subtract, range.start, apply(Op::sign, range.step)), apply(Op::negate, range.step)};
  }

  [[nodiscard]] std::optional<std::int64_t> integer_of(ExprId id) const;
  [[nodiscard]] bool is_true(ExprId id) const { return integer_of(id) == 1; }
  [[nodiscard]] bool is_false(ExprId id) const { return integer_of(id) == 0; }

  /// Whether `test` holds for `root` or anything under it.
  [[nodiscard]] bool any_under(ExprId root, const std::function<bool(const Expr&)>& test) const;
  /// Visits `root` and each node under it, once.
  void for_each_under(ExprId root, const std::function<void(const Expr&)>& visit) const;
  /// The roots, after what several nodes under them share and no branch need guard, in an order to evaluate them in.
  [[nodiscard]] std::vector<ExprId> shared_first(const std::vector<ExprId>& roots) const;
  [[nodiscard]] bool reads(ExprId root, ArrayId array) const;
  /// The value inside any sequences and requirements.
  [[nodiscard]] ExprId bare(ExprId id) const;

 private:
  std::optional<ExprId> fold(const Node& node, DType type, const std::vector<ExprId>& operands);
  std::optional<ExprId> fold_integer(Op op, ExprId a, ExprId b);

  std::deque<Expr> exprs_;
  std::unordered_multimap<std::size_t, ExprId> by_hash_;
};

/// The range of a reduction's `position`th index.
[[nodiscard]] inline Range range_of(const Expr& reduce, std::size_t position) {
  return {reduce.operands[2 + 3 * position], reduce.operands[3 + 3 * position], reduce.operands[4 + 3 * position]};
}

/// Whether it is a function such as exp.
[[nodiscard]] inline bool is_call(const Expr& expr) {
  return expr.is(Op::power) || (expr.as<Apply>() && facts_of(expr.as<Apply>()->op).rule == Rule::floating);
}

/// Whether a reduction is one whose parts can overflow or underflow where the whole does not.
[[nodiscard]] inline bool is_float_product(const Expr& reduce) {
  return reduce.as<Reduce>()->reducer == Reducer::prod && is_inexact(reduce.type);
}

[[nodiscard]] inline bool depends_on(const Expr& expr, const std::vector<IndexId>& indices) {
  return any_of(indices, [&](IndexId index) { return contains(expr.free, index); });
}

}  // namespace ricci
