#pragma once

#include "ir/program_builder.hpp"

namespace ricci {

/// Has recurrences write their first steps too, where statements of their own have. A history then has one writer,
/// and so has its gradient's.
void join_borders(ProgramBuilder& builder, std::vector<Statement>& statements);

}  // namespace ricci
