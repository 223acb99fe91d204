#pragma once

#include "check/leading_axes.hpp"

namespace ricci {

/// The program with an index for each leading axis in place of each `...`. They get ranges where no array would give
/// them any, and become the first parameters of the functions that use them. Where `...` may stand does not depend on
/// the number of axes.
[[nodiscard]] syntax::Syntax expand_ellipses(syntax::Syntax syntax, const LeadingAxes& leading);

/// Those indices are named `...[0]`, `...[1]` and so on, which no text can spell.
[[nodiscard]] inline bool is_leading_index(std::string_view name) { return name.starts_with(syntax::ellipsis); }

}  // namespace ricci
