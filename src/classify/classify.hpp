#pragma once

#include <string>
#include <variant>
#include <vector>

#include "classify/affine.hpp"
#include "ir/program.hpp"

namespace ricci {

/// Every iteration is independent: a map, or a reduction if the value holds one.
struct Pointwise {
  /// The statement itself, or for an update over indices that are not on its left, the same thing as a sum.
  Statement statement;
};

/// Iterations may collide, but each only adds to its element.
struct Scatter {
  ExprId addend;
  bool collides_by_data = false;
};

/// One index carries a state, the element written by the step before, and the others are independent.
struct Recurrence {
  Loop time{};
  std::vector<ExprId> states;                ///< the loads of the state
  ExprId step{};                             ///< the value, for every step but the first
  std::variant<AffineStep, ExprId> algebra;  ///< or the term that prevents one
  bool reads_old_value = false;
};

struct PlainLoop {};

struct Form {
  std::variant<Pointwise, Scatter, Recurrence, PlainLoop> kind;
  std::vector<IndexId> independent;
};

struct Forms {
  Program program;          ///< the checked one, with the expressions that the forms need added
  std::vector<Form> forms;  ///< one for each statement
};

/// Finds each statement's form. Independent of the target. Never fails: the plain loop fits every checked program.
[[nodiscard]] Forms classify(Program program);

/// "map", "reduction", "scatter", "recurrence" or "plain loop", with what is known of why.
[[nodiscard]] std::string to_string(const Program& program, const Statement& statement, const Form& form);

}  // namespace ricci
