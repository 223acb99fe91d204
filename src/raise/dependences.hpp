#pragma once

#include "raise/distribute.hpp"

namespace ricci {

/// Which items of a loop's body must come before which, if each is to have a loop of its own.
class Dependences {
 public:
  /// Each step has the `privates` to itself.
  Dependences(TreeBuilder& builder, const Control& loop, const Surroundings& around, const Arrays& privates);

  /// Positions in the body, in order.
  using Group = std::vector<std::size_t>;

  /// The items that are on a cycle together, in an order in which they can run.
  [[nodiscard]] std::vector<Group> groups() const;
  /// Puts two items in one group, with all that must come between them.
  void tie(std::size_t one, std::size_t other) { before_[one][other] = before_[other][one] = true; }
  /// The items that `tie` would put in that group.
  [[nodiscard]] Group between(std::size_t one, std::size_t other) const;
  /// Whether a step of these items must follow an earlier one.
  [[nodiscard]] bool is_carried(const Group& group) const;

  [[nodiscard]] const std::vector<Touch>& touches() const { return touches_; }
  /// The arrays that one statement writes, at the same elements in each step, and its position. What only reads one
  /// need not be in its group, if its value at each step is kept.
  [[nodiscard]] const std::map<ArrayId, std::size_t>& states() const { return states_; }
  /// Whether the read is of an element that a later step overwrites, and of none that the loop has written.
  [[nodiscard]] bool reads_ahead(const Touch& read) const;
  [[nodiscard]] bool sees_old_values(const Touch& read) const;

 private:
  enum class When : std::uint8_t { same_step, later_step };

  /// Whether the second may touch the first one's element then.
  [[nodiscard]] bool may_follow(const Touch& first, const Touch& second, When when) const;
  [[nodiscard]] bool folds_commute(ArrayId array) const;
  void add_edges(const Touch& first, const Touch& second, bool is_private);

  TreeBuilder& builder_;
  const Control& loop_;
  const Surroundings& around_;
  std::vector<Touch> touches_;
  std::map<ArrayId, std::size_t> states_;
  std::vector<std::vector<bool>> before_;
  std::vector<std::vector<bool>> carried_;
};

}  // namespace ricci
