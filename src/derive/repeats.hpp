#pragma once

#include "ir/program_builder.hpp"
#include "ir/sizes.hpp"
#include "ir/substitute.hpp"

// Reductions that are the same computation, but for the integers that they take from outside.

namespace ricci {

/// Equal for any two such reductions.
[[nodiscard]] std::size_t hash_of_pattern(const Program& program, ExprId reduction);

struct Match {
  bool may_coincide = false;  ///< at some values of their indices, they are the same computation
  /// If there are some, the values of the pattern's free indices at which it is the other.
  std::optional<Values> values;
};

/// Adds to the program's expressions.
[[nodiscard]] Match match(Program& program, Sizes& sizes, ExprId pattern, ExprId other);

/// Whether two reductions are the same computation at the same values of their free indices.
[[nodiscard]] bool is_same_computation(ProgramBuilder& builder, ExprId one, ExprId other);

}  // namespace ricci
