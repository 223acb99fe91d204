#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ricci {

[[nodiscard]] bool starts_name(char32_t code);
[[nodiscard]] bool continues_name(char32_t code);
/// Spaces of every width, and tabs.
[[nodiscard]] bool is_blank(char32_t code);
/// Byte-order marks and the other characters that have no width.
[[nodiscard]] bool is_invisible(char32_t code);
[[nodiscard]] bool ends_line(char32_t code);

/// For a character that the language has no use for: its name, and what to type instead.
struct Stray {
  std::string name;
  std::string fix;
};
[[nodiscard]] Stray describe_stray(char32_t code, std::string_view text);

}  // namespace ricci
