#pragma once

#include "plan/builder.hpp"

namespace ricci {

// What a load would read, in terms of the statements that write its array.

/// Whether an element's subscripts say which iteration writes it. The statement's iterations must be independent.
[[nodiscard]] bool is_definition(const PlanBuilder& builder, const Statement& statement);

/// What stands around some definitions of one array, which write different elements.
struct Surroundings {
  bool is_blank = false;   ///< the array holds nothing where they do not write
  bool may_leave = false;  ///< loads may be out of bounds, and then give 0
};

/// The value of `load` after the definitions have run, in terms of memory as it was before.
[[nodiscard]] ExprId value_at(PlanBuilder& builder, std::span<const Statement> definitions, ExprId load,
                              Surroundings around);

/// Puts that value in place of each load of their array in `readers`.
void forward(PlanBuilder& builder, std::span<const Statement> definitions, std::span<Statement> readers,
             Surroundings around);

}  // namespace ricci
