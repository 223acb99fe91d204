#pragma once

#include "gradient/gradient_builder.hpp"

namespace ricci {

/// Has recurrences write their first steps too, where statements of their own have. A history then has one writer,
/// and so has its gradient's.
void join_borders(GradientBuilder& builder, std::vector<Statement>& statements);

}  // namespace ricci
