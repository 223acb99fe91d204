#pragma once

#include "check/terms.hpp"

namespace ricci {

enum class Strength : std::uint8_t {
  literal,  ///< a literal or host scalar, or a function of those: it takes the type beside it
  counter,  ///< an index, an extent or a weak array: the same, but int64 beside signed or narrow integers
  /// A number that is passed in an array, or a function of those. It is strong beside the two above, and as weak as a
  /// literal beside the next.
  number,
  named_number,  ///< a new array of those: the same, but it keeps its own type beside narrower integers
  strong,
};

/// A literal or a counter has one of the 64-bit types. So has an integer number, once types have been inferred.
struct Type {
  DType dtype = DType::boolean;
  Strength strength = Strength::literal;

  [[nodiscard]] bool weak() const { return strength != Strength::strong; }
  [[nodiscard]] bool is_number() const { return weak() && strength >= Strength::number; }
  bool operator==(const Type&) const = default;
};

[[nodiscard]] Type promote(Type a, Type b);

/// The type of every term. Sets the type of each array that the program defines to the least that holds all that is
/// assigned to it. Refuses nothing: operands that do not fit their operation are found when terms become expressions.
[[nodiscard]] Table<TermId, Type> infer_types(const Resolved& resolved, Program& program);

}  // namespace ricci
