#pragma once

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

}  // namespace ricci
