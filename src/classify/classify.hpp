#pragma once

#include <string>
#include <variant>
#include <vector>

#include "classify/fold.hpp"
#include "ir/program.hpp"
#include "ir/sizes.hpp"

namespace ricci {

/// Every iteration is independent: a map, or a reduction if the value holds one.
struct Pointwise {
  /// The statement itself, or for an update over indices that are not on its left, the same thing as a sum.
  Statement statement;
};

/// Iterations may collide, but each reads no element of the target other than its own.
struct Scatter {
  std::vector<ExprId> old;  ///< the loads of that element; with none, the last write wins
  std::optional<Fold> fold;
  bool collides_by_data = false;
};

/// Iterations read what earlier ones write, at subscripts that follow from the indices. What its state is depends on
/// the sizes: see recurrence.hpp.
struct Recurrent {};

struct PlainLoop {};

struct Form {
  std::variant<Pointwise, Scatter, Recurrent, PlainLoop> kind;
  std::vector<IndexId> independent;
};

struct Forms {
  Program program;          ///< the checked one, with the expressions that the forms need added
  std::vector<Form> forms;  ///< one for each statement
};

/// Finds each statement's form. Independent of the target. Never fails: the plain loop fits every checked program.
[[nodiscard]] Forms classify(Program program);
[[nodiscard]] Form classify(Program& program, const Statement& statement);

/// "map", "reduction", "scatter", "recurrence" or "plain loop", with what is known of why.
[[nodiscard]] std::string to_string(const Program& program, const Statement& statement, const Form& form);

/// Whether its target may be out of bounds where its filter fails. Then it cannot be spelled as a sum, which writes its
/// target whatever the filter says.
[[nodiscard]] bool may_need_filter(const Program& program, Sizes& sizes, const Statement& statement);

}  // namespace ricci
