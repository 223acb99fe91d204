#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ricci::syntax {

/// For a well-known function that is not built in, because one line defines it: a hint that ends with that line.
[[nodiscard]] std::optional<std::string> hint_to_define(std::string_view name);

}  // namespace ricci::syntax
