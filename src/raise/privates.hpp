#pragma once

#include "raise/distribute.hpp"

namespace ricci {

// The arrays that the steps of a loop need not share.

/// Those that each step writes before it reads them, and that are either not read after the loop or written whole.
[[nodiscard]] Arrays privates_of(TreeBuilder& builder, const Control& loop, const Surroundings& around);

enum class Totals : std::uint8_t { in_blocks, all };

/// Where the body only folds items into a single number, gives each step a total of its own. The body then ends with a
/// statement `number = op(number, total)` for each, and this returns how many those are.
std::size_t take_totals_apart(TreeBuilder& builder, Control& loop, Totals which);

/// An array with a first axis for the steps of a loop.
class Expansion {
 public:
  /// None if it would be too large, or if data decide how many steps there are.
  [[nodiscard]] static std::optional<std::int64_t> steps_for(TreeBuilder& builder, ArrayId array, IndexId loop);

  Expansion(TreeBuilder& builder, ArrayId array, IndexId loop);

  /// Has the items use the step's own elements.
  void replace_in(std::span<Item> items) const;
  /// The same for their targets alone.
  void write_in(std::span<Item> items) const;
  /// Has them read the elements of the step before, or in the first step those of `first`.
  void read_earlier_in(std::span<Item> items, ArrayId first) const;
  [[nodiscard]] ExprId own_element(std::vector<ExprId> subscripts) const;
  [[nodiscard]] Statement copy_in(const Statement& like) const;
  [[nodiscard]] Statement copy_out(const Statement& like) const;
  /// After the loop: the array gets what the last step has left.
  [[nodiscard]] Statement restore(const Statement& like) const;

 private:
  TreeBuilder& builder_;
  ArrayId array_;
  IndexId loop_;
  ExprId position_;
  ArrayId expanded_{};
};

}  // namespace ricci
