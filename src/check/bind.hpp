#pragma once

#include <set>
#include <tuple>
#include <vector>

#include "ir/fault.hpp"
#include "ir/tree.hpp"

namespace ricci {

/// What one call's sizes settle about a program.
struct Binding {
  Table<ArrayId, std::vector<std::int64_t>> shapes;
  /// For the indices whose ranges the host knows: how many values they have, at most, in a step of a block.
  Table<IndexId, std::int64_t> counts;
  /// For each statement, whether it has a site that must be checked as it runs.
  std::vector<bool> can_fail;
  std::set<std::tuple<std::size_t, std::optional<ExprId>, std::size_t>> proved;

  [[nodiscard]] bool is_proved(const Site& site) const {
    return proved.contains({site.statement, site.expr, site.axis});
  }
  /// The same as `counts`, also for an index that has been added since. 0 if the host cannot know.
  [[nodiscard]] std::int64_t count(const Program& program, Sizes& sizes, IndexId index) const;
  [[nodiscard]] bool runs(const Program& program, const Statement& statement) const;
};

/// Raises every error that follows from the sizes alone, before anything runs.
[[nodiscard]] Binding bind(const Program& program, Sizes& sizes);

void test_call_conditions(const Program& program, std::span<const Argument> arguments);

/// Whether a subscript of the element may be out of bounds.
[[nodiscard]] bool may_fail(const Program& program, Sizes& sizes, const Touch& touch);

/// False if, whatever the sizes, `bind` either raises or leaves nothing to be checked.
[[nodiscard]] bool can_fail_at_any_size(const Program& program);

}  // namespace ricci
