#pragma once

#include "ir/program_builder.hpp"

namespace ricci {

/// Has each recurrence write its first steps too, where statements of their own have. Its history then has one writer,
/// and so has its gradient's.
void join_borders(ProgramBuilder& builder, std::vector<Statement>& statements);

}  // namespace ricci
