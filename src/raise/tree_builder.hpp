#pragma once

#include "classify/update.hpp"
#include "ir/program_builder.hpp"
#include "ir/tree.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

using Arrays = std::set<ArrayId>;

/// A statement's conditions, each a branch of those before it.
using Guards = std::vector<Guard>;

/// Makes the parts of a tree, for one call's sizes. Its loads have no versions.
class TreeBuilder : public ProgramBuilder {
 public:
  TreeBuilder(Program& target, Sizes& known, const Tuning& given, bool may_regroup)
      : ProgramBuilder(target, known), tuning(given), regroups(may_regroup) {}

  const Tuning& tuning;
  bool regroups;

  [[nodiscard]] bool is_scalar(ArrayId array) const { return program.arrays[array].shape.empty(); }
  /// Whether an array of this many elements is no more than a pass may ask for.
  [[nodiscard]] bool can_afford(std::int64_t elements) const {
    return elements <= budget::expansion * std::max(largest_size(), budget::stored_elements);
  }
  /// The iterations of those of its loops, and of its deepest reductions, whose ranges are fixed.
  std::int64_t width_of(const Statement& statement, bool with_reductions);
  [[nodiscard]] bool has_reduction_in(const Statement& statement) const;
  /// Whether it has a reduction, or a function such as `exp`.
  [[nodiscard]] bool is_costly(ExprId value) const;
  /// Whether its loops are the axes of its target, and it has no filter.
  bool writes_each_element(const Statement& statement);

  ArrayId add_scalar(std::string_view name, DType type);
  /// The element that the statement writes.
  ExprId old_value(const Statement& statement);
  /// The fold that the statement spells, if it reads that element.
  std::optional<Fold> own_fold(const Statement& statement);
  /// Whether a fold of this type may take its items in any order. Those of a float product could overflow where the
  /// loop's total does not.
  [[nodiscard]] bool may_reorder(Op op, DType type) const {
    return !is_inexact(type) || (op != Op::multiply && (op != Op::add || regroups));
  }
  /// It stands where `like` does, as far as errors go.
  [[nodiscard]] Statement assignment(const Statement& like, ArrayId array, std::vector<ExprId> subscripts,
                                     ExprId value) const;
  /// Appends a statement that keeps the value, unless it is a formula, and returns what then stands for it.
  ExprId hold(const Statement& like, ExprId value, Items& items);
  /// `to[to_prefix, ...] = from[from_prefix, ...]`, for all the axes that follow.
  Statement copy(const Statement& like, ArrayId to, std::vector<ExprId> to_prefix, ArrayId from,
                 std::vector<ExprId> from_prefix);
  /// Gives the block another range, and its old index the value that `value_of` makes of the new one.
  void reindex(Control& control, const Range& range, const std::function<ExprId(ExprId)>& value_of = nullptr);
  /// A flag for the condition, and a branch on that.
  Items branch(ExprId condition, Items body, Items otherwise = {});
  /// The statement as it runs only where the condition holds.
  void restrict(Statement& statement, ExprId condition);

  ExprId count_of(IndexId index) { return settled_count(program.indices[index].range); }
  ExprId is_not_empty(IndexId index);
  ExprId value_at(IndexId index, ExprId position);
  ExprId negation(ExprId condition);
  ExprId all_of(const Guards& guards);
  /// The conditions that a filter has been made of by `restrict`.
  Guards guards_of(ExprId filter);
  /// What the value is where the guards hold.
  ExprId given(std::span<const Guard> guards, ExprId value);
  ExprId given(const Guard& guard, ExprId value) { return given(std::span(&guard, 1), value); }

  /// Those of its reads and requirements that are not proved; and its filter, if its target is not.
  std::vector<Use> hazards_in(const Statement& statement);
  bool may_fail(const Statement& statement) { return !hazards_in(statement).empty(); }

 private:
  ExprId settled_count(const Range& range);
};

[[nodiscard]] const Statement& first_statement(std::span<const Item> items);
/// Has the items read and write other arrays, of the same types and shapes.
void rename(TreeBuilder& builder, std::span<Item> items, const std::map<ArrayId, ArrayId>& arrays);

}  // namespace ricci
