#pragma once

#include <functional>
#include <map>
#include <set>

#include "ir/presence.hpp"
#include "ir/sizes.hpp"
#include "ir/substitute.hpp"

namespace ricci {

/// A program that a pass is writing, for one call's sizes.
///
/// Until the pass renames them, indices are only names: one may be bound again inside its own scope.
class ProgramBuilder {
 public:
  ProgramBuilder(Program& target, Sizes& known);

  Program& program;
  Exprs& exprs;
  Sizes& sizes;

  ArrayId add_array(std::string name, DType type, const std::vector<std::int64_t>& shape);
  IndexId add_index(std::string name, const Range& range);
  IndexId add_index(std::int64_t count);
  /// An index for each axis.
  std::vector<IndexId> add_indices(ArrayId array);

  ExprId number(double value, DType type) { return exprs.literal(value, type); }
  ExprId load(ArrayId array, std::vector<ExprId> subscripts);
  [[nodiscard]] std::vector<ExprId> values_of(const std::vector<IndexId>& indices);
  /// Each is a branch of those before it.
  ExprId all(const std::vector<ExprId>& conditions);
  /// Those that must all hold for it to, in their order.
  [[nodiscard]] std::vector<ExprId> conditions_in(ExprId filter) const;
  /// The value where the condition holds, and 0 elsewhere.
  ExprId only_if(ExprId condition, ExprId value) {
    return exprs.select(condition, value, number(0, exprs[value].type));
  }
  ExprId within(const Range& range, ExprId value);
  ExprId in_bounds(ArrayId array, std::size_t axis, ExprId subscript);
  ExprId in_bounds(ArrayId array, const std::vector<ExprId>& subscripts);
  /// Makes the tests of whether expressions can be evaluated without a fault.
  Presence presence();
  /// The same value wherever it has one, with nothing that can fail.
  ExprId safe(ExprId root);
  /// How many of its values come before an index's current one.
  ExprId position_of(IndexId index);
  /// How many iterations of these loops, which must be fixed, come before the current one.
  ExprId iteration_number(const std::vector<Loop>& loops);
  /// The values that their indices have in the iteration with that number.
  Values in_iteration(const std::vector<Loop>& loops, ExprId number);
  /// Of the arrays that the program had at first.
  [[nodiscard]] std::int64_t largest_size() const { return largest_; }
  [[nodiscard]] bool has_reduction(ExprId root) const;
  /// Whether it has no filter, and each subscript is a loop of its own over the whole axis.
  [[nodiscard]] bool covers_target(const Statement& statement) const;
  /// The same, and it has no other loop.
  [[nodiscard]] bool fills_target(const Statement& statement) const {
    return statement.loops.size() == statement.subscripts.size() && covers_target(statement);
  }

  /// A comparison that the sizes decide becomes a literal.
  ExprId settled(ExprId id);
  /// One that also settles comparisons.
  Substitution substitution(Values values = {}, Substitution::Renames renames = Substitution::Renames::changed);
  ExprId substitute(ExprId root, const Values& values) { return substitution(values)(root); }
  /// Adds a twin for each index, whose range is in terms of `values`, and then puts the twin in `values`.
  std::vector<IndexId> twins_of(const std::vector<IndexId>& indices, Values& values);

  /// Of the user's statement that is being worked on, for errors.
  Span span;

  [[nodiscard]] Statement statement(ArrayId array, std::vector<ExprId> subscripts, ExprId value,
                                    const std::vector<IndexId>& loops) const;

 private:
  std::int64_t largest_ = 1;
};

}  // namespace ricci
