#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "ir/program.hpp"

namespace ricci {

/// What an expression does to a part that depends on the state. Named as in kernels/common/algebra.hpp.
enum class Move : std::uint8_t { constant, plus, negated, shifted, scaled, divided, at_least, at_most, combined, same };

[[nodiscard]] std::string_view name_of(Move move);

/// A family of functions that holds a step, and is closed under composition.
struct Algebra {
  enum class Family : std::uint8_t { linear, associative, clamped };
  static constexpr std::size_t most_order = 8;

  struct Term {
    Move move;
    ExprId of;
    std::optional<ExprId> with;
  };

  Family family = Family::linear;
  Op op = Op::add;  ///< of an associative step
  /// For what depends on the state, but for the state itself, and for branches and sequences that pass it on.
  std::map<ExprId, Term> terms;
  std::set<ExprId> passes;         ///< those branches and sequences
  std::map<ExprId, bool> depends;  ///< on the state; for all that the step's result is made from
  bool is_constant = true;         ///< its factors and branches do not change with time
  bool only_adds = true;           ///< the state is used once, with a factor of 1
  bool only_scales = true;         ///< it is used once, and nothing is added to it
  bool converts = false;           ///< or spells a minimum or a maximum as a branch

  [[nodiscard]] bool has_state(ExprId id) const { return depends.contains(id) && depends.at(id); }
};

/// The algebra of `state -> next`, however it is spelled, or else what prevents one.
/// `state` holds loads. Adds to the program's expressions.
[[nodiscard]] std::variant<Algebra, std::string> find_algebra(Program& program, const std::vector<ExprId>& state,
                                                              const std::vector<ExprId>& next,
                                                              std::optional<IndexId> time);

/// `min` or `max`, if a branch chooses between the two values that it compares.
[[nodiscard]] std::optional<Op> extreme_spelled_by(const Exprs& exprs, const Expr& expr);

/// Whether summaries of a state of this type have the loop's own bits.
[[nodiscard]] inline bool is_exact(const Algebra& algebra, DType type) {
  return !is_inexact(type) || (algebra.family == Algebra::Family::associative && algebra.op != Op::logaddexp);
}

[[nodiscard]] std::string to_string(const Algebra& algebra, std::size_t order);

}  // namespace ricci
