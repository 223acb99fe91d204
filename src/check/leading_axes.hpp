#pragma once

#include "ir/program.hpp"
#include "syntax/syntax.hpp"

namespace ricci {

/// What `...` stands for in a program, given its arguments' ranks.
struct LeadingAxes {
  std::size_t count = 0;
  /// The arrays that have these axes without taking them from `...`, each at its first use with it. Arguments come
  /// first, and there is at least one.
  std::vector<syntax::Name> sources;
};

/// None if the program has no `...`. Refuses arrays that disagree. So far, `program` has only its arguments.
[[nodiscard]] std::optional<LeadingAxes> find_leading_axes(const syntax::Syntax& syntax, const Program& program);

/// Makes it a condition of every call that the sources' leading extents agree. `program` has its arrays by now.
void require_same_extents(const LeadingAxes& leading, Program& program);

}  // namespace ricci
