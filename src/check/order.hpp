#pragma once

#include "ir/program.hpp"

namespace ricci {

/// For a statement that reads its new target: nests and turns its loops so that each element is written before it is
/// read, or refuses it.
/// Returns the host scalars that must be positive for that order to hold.
[[nodiscard]] std::vector<ExprId> order_recurrence(const Program& program, Statement& statement);

/// For a statement on an existing array that is not marked as its exact loop: refuses it if a read could mean either
/// the old value or the new.
void refuse_ambiguous_reads(const Program& program, const Statement& statement, std::string_view source);

}  // namespace ricci
