#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace ricci {

/// Strings, characters and integers, end to end. Independent of the locale.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text](const auto& part) {
    using Part = std::decay_t<decltype(part)>;
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class Items, class Show>
std::string join(const Items& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += concat(show(item));
    first = false;
  }
  return text;
}

template <class Items>
std::string join(const Items& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return item; });
}

/// "1 axis", "2 axes".
template <class Number>
std::string counted(Number count, std::string_view one, std::string_view many) {
  return concat(count, " ", count == 1 ? one : many);
}

void replace_all(std::string& text, std::string_view from, std::string_view to);

/// The shortest text that reads back as the same number, and never as an integer.
[[nodiscard]] std::string real_text(double value);
[[nodiscard]] std::string real_text(float value);

struct Character {
  char32_t code = 0;
  std::size_t bytes = 1;
};

/// The UTF-8 character that `text` starts with, if it is well formed.
[[nodiscard]] std::optional<Character> decode_utf8(std::string_view text);

}  // namespace ricci
