#pragma once

#include "ricci/ricci.h"
#include "syntax/syntax.hpp"

namespace ricci {

/// The list of `ricci_kernel_names`, which points into `syntax`.
[[nodiscard]] std::vector<ricci_name> names_in(const syntax::Syntax& syntax);

}  // namespace ricci
